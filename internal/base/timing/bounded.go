package timing

import (
	"context"
	"sync/atomic"
	"time"
)

// A Bounded is context.WithTimeout(context.WithoutCancel(values), timeout),
// started by the first call of Done or Deadline, which a store makes as soon as
// it may have to wait. The embedded engine seldom does, and a timer would cost
// about as much as its whole check.
type Bounded struct {
	values  context.Context
	timeout time.Duration
	timed   atomic.Pointer[timed]
}

// Bound gives a call to a store its deadline. The caller must release the context.
func Bound(values context.Context, timeout time.Duration) *Bounded {
	return &Bounded{values: values, timeout: timeout}
}

type timed struct {
	context.Context
	cancel context.CancelFunc
}

func (d *Bounded) start() context.Context {
	if d.timed.Load() == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(d.values), d.timeout)
		if !d.timed.CompareAndSwap(nil, &timed{ctx, cancel}) {
			cancel()
		}
	}
	return d.timed.Load()
}

// Deadline implements [context.Context].
func (d *Bounded) Deadline() (time.Time, bool) { return d.start().Deadline() }

// Done implements [context.Context].
func (d *Bounded) Done() <-chan struct{} { return d.start().Done() }

// Err implements [context.Context].
func (d *Bounded) Err() error {
	if t := d.timed.Load(); t != nil {
		return t.Err()
	}
	return nil
}

// Value implements [context.Context].
func (d *Bounded) Value(key any) any {
	if t := d.timed.Load(); t != nil {
		return t.Value(key)
	}
	return context.WithoutCancel(d.values).Value(key)
}

// Release frees the timer, if it was started.
func (d *Bounded) Release() {
	if t := d.timed.Load(); t != nil {
		t.cancel()
	}
}

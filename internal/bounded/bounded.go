package gate

import (
	"context"
	"sync/atomic"
	"time"
)

// A deadline is context.WithTimeout(context.WithoutCancel(values), timeout),
// started by the first call of Done or Deadline, which a store makes as soon as
// it may have to wait. The embedded engine seldom does, and a timer would cost
// about as much as its whole check.
type deadline struct {
	values  context.Context
	timeout time.Duration
	timed   atomic.Pointer[timed]
}

type timed struct {
	context.Context
	cancel context.CancelFunc
}

func (d *deadline) start() context.Context {
	if d.timed.Load() == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(d.values), d.timeout)
		if !d.timed.CompareAndSwap(nil, &timed{ctx, cancel}) {
			cancel()
		}
	}
	return d.timed.Load()
}

func (d *deadline) Deadline() (time.Time, bool) { return d.start().Deadline() }

func (d *deadline) Done() <-chan struct{} { return d.start().Done() }

func (d *deadline) Err() error {
	if t := d.timed.Load(); t != nil {
		return t.Err()
	}
	return nil
}

func (d *deadline) Value(key any) any {
	if t := d.timed.Load(); t != nil {
		return t.Value(key)
	}
	return context.WithoutCancel(d.values).Value(key)
}

func (d *deadline) release() {
	if t := d.timed.Load(); t != nil {
		t.cancel()
	}
}

// Package bounded gives a call to a store its deadline, at next to no cost when
// the store does not have to wait.
package bounded

import (
	"context"
	"sync/atomic"
	"time"
)

// A Context is context.WithTimeout(context.WithoutCancel(values), timeout),
// started by the first call of Done or Deadline, which a store makes as soon as
// it may have to wait. The embedded engine seldom does, and a timer would cost
// about as much as its whole check.
type Context struct {
	values  context.Context
	timeout time.Duration
	timed   atomic.Pointer[timed]
}

// New returns a context that the caller must release.
func New(values context.Context, timeout time.Duration) *Context {
	return &Context{values: values, timeout: timeout}
}

type timed struct {
	context.Context
	cancel context.CancelFunc
}

func (d *Context) start() context.Context {
	if d.timed.Load() == nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(d.values), d.timeout)
		if !d.timed.CompareAndSwap(nil, &timed{ctx, cancel}) {
			cancel()
		}
	}
	return d.timed.Load()
}

// Deadline implements [context.Context].
func (d *Context) Deadline() (time.Time, bool) { return d.start().Deadline() }

// Done implements [context.Context].
func (d *Context) Done() <-chan struct{} { return d.start().Done() }

// Err implements [context.Context].
func (d *Context) Err() error {
	if t := d.timed.Load(); t != nil {
		return t.Err()
	}
	return nil
}

// Value implements [context.Context].
func (d *Context) Value(key any) any {
	if t := d.timed.Load(); t != nil {
		return t.Value(key)
	}
	return context.WithoutCancel(d.values).Value(key)
}

// Release frees the timer, if it was started.
func (d *Context) Release() {
	if t := d.timed.Load(); t != nil {
		t.cancel()
	}
}

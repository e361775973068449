package gate

import (
	"context"
	"sync/atomic"
	"time"
)

// A deadline is context.WithDeadline(context.WithoutCancel(values), at), made
// only when someone asks for Done. The embedded engine seldom waits and so
// seldom asks, and the timer would cost about as much as its whole check.
type deadline struct {
	values context.Context
	at     time.Time
	timed  atomic.Pointer[timed]
}

type timed struct {
	context.Context
	cancel context.CancelFunc
}

func (d *deadline) Deadline() (time.Time, bool) { return d.at, true }

func (d *deadline) Done() <-chan struct{} {
	if d.timed.Load() == nil {
		ctx, cancel := context.WithDeadline(context.WithoutCancel(d.values), d.at)
		if !d.timed.CompareAndSwap(nil, &timed{ctx, cancel}) {
			cancel()
		}
	}
	return d.timed.Load().Done()
}

func (d *deadline) Err() error {
	if d.timed.Load() == nil && time.Until(d.at) > 0 {
		return nil
	}
	d.Done()
	return d.timed.Load().Err()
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

package valkeystore

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
)

// pollInterval bounds a wait, since the message that would end it may be lost.
const pollInterval = time.Second

// A park is one call of [tx.Park].
type park struct {
	cell   *cell
	until  int64
	writes int // that the draft had by then
}

// A waiter is a parked operation. It meets [backend.Waiter].
type waiter struct {
	store *Store
	cells []*cell
	sleep time.Duration
	woken chan struct{}
}

func (s *Store) newWaiter() *waiter {
	return &waiter{store: s, sleep: pollInterval/2 + rand.N(pollInterval/2), woken: make(chan struct{}, 1)}
}

func (s *Store) waiterFor(parks []park, now int64) *waiter {
	w := s.newWaiter()
	for _, p := range parks {
		if p.cell.stirred || p.cell.writes != p.writes {
			signal(w.woken) // what it waits for may have happened already
		}
		w.shorten(p.until - now)
		w.join(p.cell)
	}
	return w
}

func (w *waiter) shorten(ms int64) {
	if ms < w.sleep.Milliseconds() {
		w.sleep = time.Duration(max(ms, 1)) * time.Millisecond
	}
}

func (w *waiter) join(c *cell) { c.waiters, w.cells = append(c.waiters, w), append(w.cells, c) }

func (c *cell) wake() {
	for _, w := range c.waiters {
		signal(w.woken)
	}
	c.waiters = nil
}

// stir takes the news that a watched cell was written.
func (s *scheduler) stir(name string) {
	if c := s.cells[name]; c != nil {
		c.stirred = c.owner != nil
		c.wake()
		s.tidy(c)
	}
}

// Wait implements [backend.Waiter].
func (w *waiter) Wait(ctx context.Context) error {
	w.store.parked.Add(1)
	defer w.store.parked.Add(-1)
	defer w.Close()
	timer := time.NewTimer(w.sleep)
	defer timer.Stop()
	select {
	case <-w.woken:
	case <-timer.C:
	case <-w.store.ctx.Done():
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// handle takes a waiter that has left off its cells.
func (w *waiter) handle(s *scheduler) {
	for _, c := range w.cells {
		c.waiters = slices.DeleteFunc(c.waiters, func(other *waiter) bool { return other == w })
		s.tidy(c)
	}
}

// park gives the job its waiter, unless nobody is left to wait on it and close it.
func (j *job) park(now int64) {
	j.call.mu.Lock()
	defer j.call.mu.Unlock()
	if !j.call.left {
		j.waiter = j.call.space.store.waiterFor(j.parks, now)
	}
}

// A departure is a caller that left, perhaps just after its job got a waiter.
type departure struct {
	*call
	endDoubt func()
}

func (d departure) handle(s *scheduler) {
	d.dispel = d.endDoubt
	d.acquit()
	for i := range d.jobs {
		if w := d.jobs[i].waiter; w != nil {
			w.handle(s)
		}
	}
}

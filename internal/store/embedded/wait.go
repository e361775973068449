package embedded

import (
	"context"
	"slices"
	"sync/atomic"
	"time"
)

// A waiter is a parked operation.
//
// The waiters of a key are woken in the order they came, so that the first to
// block on a list is the first to pop from it. A write queues them all and
// wakes one. That one runs its operation again, and the end of any operation on
// the shard wakes the next.
type waiter struct {
	keyspace *Keyspace
	until    int64
	places   []place
	woken    chan struct{}
	done     atomic.Bool // woken, or no longer waiting
}

// Park implements [backend.Tx].
func (tx *Tx) Park(key []byte, until int64) {
	if tx.waiter == nil {
		tx.waiter = &waiter{keyspace: tx.space.keyspace, until: until, woken: make(chan struct{})}
	}
	w, p := tx.waiter, tx.locate(tx.db, key)
	w.until, w.places = min(w.until, until), append(w.places, p)
	if p.shard.waiters == nil {
		p.shard.waiters = make(map[keyID][]*waiter)
	}
	p.shard.waiters[p.id()] = append(p.shard.waiters[p.id()], w)
}

func (s *shard) wake(id keyID) {
	if waiters, ok := s.waiters[id]; ok {
		s.ready = append(s.ready, waiters...)
		delete(s.waiters, id)
	}
}

func (s *shard) wakeNext() {
	for len(s.ready) > 0 {
		w := s.ready[0]
		if s.ready = s.ready[1:]; len(s.ready) == 0 {
			s.ready = nil
		}
		if w.done.CompareAndSwap(false, true) {
			close(w.woken)
			return
		}
	}
}

// unstick wakes the next waiter if it has been next since the last sweep, as the
// one before it may never come back. Any sooner, it could overtake that one.
func (s *shard) unstick() {
	if len(s.ready) > 0 && s.ready[0] == s.stuck {
		s.wakeNext()
	}
	if s.stuck = nil; len(s.ready) > 0 {
		s.stuck = s.ready[0]
	}
}

// Wait implements [backend.Waiter].
func (w *waiter) Wait(ctx context.Context) (err error) {
	k := w.keyspace
	k.parked.Add(1)
	defer k.parked.Add(-1)

	timer := time.NewTimer(min(k.clock.until(w.until), time.Hour))
	defer timer.Stop()
	select {
	case <-w.woken:
	case <-timer.C:
	case <-k.closing.Done():
		err = errClosed
	case <-ctx.Done():
		err = ctx.Err()
	}
	w.leave(err != nil)
	return err
}

// leave takes the waiter off its keys. One that was woken but will not run
// again passes its turn on.
func (w *waiter) leave(forGood bool) {
	woken := w.done.Swap(true)
	if woken && !forGood && len(w.places) == 1 {
		return
	}
	for _, p := range w.places {
		s := p.shard
		s.mu.Lock()
		if rest := slices.DeleteFunc(s.waiters[p.id()], func(o *waiter) bool { return o == w }); len(rest) > 0 {
			s.waiters[p.id()] = rest
		} else {
			delete(s.waiters, p.id())
		}
		if woken && forGood {
			s.wakeNext()
		}
		s.mu.Unlock()
	}
}

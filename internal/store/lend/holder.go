package lend

import (
	"context"
	"math/rand/v2"
	"time"
)

// A holder with more bytes of recalled keys than maxQueued gets a new ID in their place.
const maxQueued, keyOverhead = 256 << 10, 16

// A Holder is a client with a near cache. Its methods belong to one goroutine.
type Holder struct {
	lender *Lender
	wake   chan struct{}

	id         int64
	until      time.Time // of its lease
	keys       []string  // recalled since the last renewal
	queued     int       // their size
	next, sent *recall   // for those keys, and for those of the last renewal
	left       bool
}

// A Renewal is a lease from now, for a holder that has first dropped Keys.
type Renewal struct {
	Holder int64 // what was lent to any other ID is recalled too
	Keys   []string
}

// Join returns a new holder, without a lease. The caller must call [Holder.Leave].
func (l *Lender) Join() *Holder {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.holders == nil {
		l.holders = make(map[int64]*Holder)
	}
	h := &Holder{lender: l, wake: make(chan struct{}, 1)}
	h.rename()
	return h
}

// rename picks an ID that no earlier run of the server has used either.
func (h *Holder) rename() {
	delete(h.lender.holders, h.id)
	h.id = 1 + rand.Int64N(1<<62)
	h.lender.holders[h.id] = h
}

func (h *Holder) gone() bool { return h.left && time.Now().After(h.until) }

// recall returns nil if the holder has no lease, and so cannot use its copy before it hears.
func (h *Holder) recall(key string, now time.Time) *recall {
	if h.queued += len(key) + keyOverhead; h.queued <= maxQueued {
		h.keys = append(h.keys, key)
	}
	select {
	case h.wake <- struct{}{}:
	default:
	}
	if h.next == nil && now.Before(h.until) {
		h.next = &recall{began: now, until: h.until, acknowledged: make(chan struct{})}
	}
	return h.next
}

// Acknowledge notes that the holder has dropped the keys of its last renewal.
func (h *Holder) Acknowledge() {
	h.lender.mu.Lock()
	defer h.lender.mu.Unlock()
	h.sent.acknowledge()
	h.sent = nil
}

// Renew grants a lease if there are keys to tell of or half of the last one is
// over. Otherwise it is time to [Holder.Wait].
func (h *Holder) Renew() (Renewal, bool) {
	h.lender.mu.Lock()
	defer h.lender.mu.Unlock()
	now := time.Now()
	if h.queued == 0 && h.until.Sub(now) > Lease/2 {
		return Renewal{}, false
	}
	if h.queued > maxQueued {
		h.rename()
		h.keys = nil
	}
	renewal := Renewal{h.id, h.keys}
	h.keys, h.queued, h.sent, h.next = nil, 0, h.next, nil
	h.until = now.Add(Lease)
	h.lender.leased = h.until
	return renewal, true
}

// Wait returns when [Holder.Renew] is worth calling again, or ctx ends.
func (h *Holder) Wait(ctx context.Context) error {
	select {
	case <-h.wake:
	case <-time.After(time.Until(h.until) - Lease/2):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Release notes that the holder has given up its lease. It keeps its loans.
func (h *Holder) Release() {
	h.lender.mu.Lock()
	defer h.lender.mu.Unlock()
	h.sent.acknowledge()
	h.next.acknowledge()
	h.sent, h.next, h.until = nil, nil, time.Time{}
}

// Leave ends the renewals. The lease runs on, because the client may not know
// that its connection is gone.
func (h *Holder) Leave() {
	h.lender.mu.Lock()
	defer h.lender.mu.Unlock()
	delete(h.lender.holders, h.id)
	h.left, h.keys, h.queued = true, nil, maxQueued
}

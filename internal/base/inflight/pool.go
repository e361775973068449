package inflight

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/internal/base/stats"
)

// A Pool shares a number of bytes among clients. A client gets more only while
// it holds no more than would be left, so the one that holds the most is refused
// first, and leaves half to the others. If they fill the pool all the same, a
// newcomer evicts from the largest.
type Pool struct {
	name        string
	bound, used atomic.Int64 // used changes under mu
	refusals    stats.Refusals

	mu       sync.Mutex // guards the rest, and the holds
	accounts map[string]*account
	freed    chan struct{} // closed when bytes come back; nil while nobody waits
}

// An account is what one client holds.
type account struct {
	size  int64
	holds map[*Hold]struct{}
}

// NewPool returns an empty pool.
func NewPool(name string, bound int64) *Pool {
	p := &Pool{name: name, accounts: make(map[string]*account)}
	p.bound.Store(bound)
	return p
}

// SetBound changes the bound, and returns the old one.
func (p *Pool) SetBound(bound int64) int64 { return p.bound.Swap(bound) }

// Read returns the pool's state.
func (p *Pool) Read() stats.Pool {
	return stats.Pool{Name: p.name, Used: p.used.Load(), Bound: p.bound.Load(), Refused: p.refusals.Read()}
}

// Refuse counts and logs the refusal of a client, and returns [ErrFull].
func (p *Pool) Refuse(client string) error {
	p.mu.Lock()
	_, holds := p.accounts[client]
	p.mu.Unlock()
	if holds {
		p.refusals.OverShare(nil, p.name, client)
	} else {
		p.refusals.Full(nil, p.name)
	}
	return ErrFull
}

// Overdrawn reports whether the pool is past its bound, with client holding at
// least an equal share.
func (p *Pool) Overdrawn(client string) bool {
	if p.used.Load() <= p.bound.Load() {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.accounts[client]
	return a != nil && a.size*int64(len(p.accounts)) >= p.used.Load()
}

// A Hold is the bytes that one request or connection has of a pool. It starts
// empty, and must not be copied after its first use.
type Hold struct {
	Pool   *Pool
	Client string // may change only while the hold is empty

	evict func()
	size  atomic.Int64 // changes under the pool's lock
}

// OnEvict lets the pool empty the hold for a client that has less. It then calls
// evict, which must make the owner let go, and may neither block nor use the
// pool. Nil takes that back.
func (h *Hold) OnEvict(evict func()) {
	h.Pool.mu.Lock()
	defer h.Pool.mu.Unlock()
	h.evict = evict
}

// Size returns how many bytes are held.
func (h *Hold) Size() int64 { return h.size.Load() }

// Try makes the hold this size if there is room. Shrinking always succeeds.
func (h *Hold) Try(size int64) bool {
	h.Pool.mu.Lock()
	defer h.Pool.mu.Unlock()
	return h.tryLocked(size)
}

// Wait is [Hold.Try] until it succeeds or ctx ends.
func (h *Hold) Wait(ctx context.Context, size int64) error {
	for p := h.Pool; ; {
		p.mu.Lock()
		if h.tryLocked(size) {
			p.mu.Unlock()
			return nil
		}
		if p.freed == nil {
			p.freed = make(chan struct{})
		}
		freed := p.freed
		p.mu.Unlock()
		select {
		case <-freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Force makes the hold this size whatever the bound.
func (h *Hold) Force(size int64) {
	if size == h.Size() {
		return
	}
	h.Pool.mu.Lock()
	defer h.Pool.mu.Unlock()
	h.setLocked(size)
}

// Release empties the hold, which may be used again.
func (h *Hold) Release() { h.Force(0) }

func (h *Hold) tryLocked(size int64) bool {
	p := h.Pool
	if size > h.Size() {
		var others, spare int64 // the client's other holds, and what must be left
		if a := p.accounts[h.Client]; a != nil {
			others = a.size - h.Size()
			// Users behind one address are one client, so its lesser requests get further.
			if spare = others; 2*size*int64(len(a.holds)) < others {
				spare /= 2
			}
		}
		left := func() int64 { return p.bound.Load() - p.used.Load() - (size - h.Size()) }
		for left() < 0 {
			if !p.evictLocked(others + size) {
				return false
			}
		}
		if left() < spare {
			return false
		}
	}
	h.setLocked(size)
	return true
}

// evictLocked empties a hold of the largest client that has more than above.
func (p *Pool) evictLocked(above int64) bool {
	var victim *Hold
	for _, a := range p.accounts {
		for h := range a.holds {
			if a.size <= above {
				break
			}
			if h.evict != nil {
				victim, above = h, a.size
			}
		}
	}
	if victim == nil {
		return false
	}
	p.refusals.OverShare(nil, p.name, victim.Client)
	victim.setLocked(0)
	victim.evict()
	return true
}

func (h *Hold) setLocked(size int64) {
	p, change := h.Pool, size-h.Size()
	if change == 0 {
		return
	}
	defer h.size.Store(size) // last, since an owner that sees none may change Client
	a := p.accounts[h.Client]
	if a == nil {
		a = &account{holds: make(map[*Hold]struct{})}
		p.accounts[h.Client] = a
	}
	p.used.Add(change)
	if a.size += change; size > 0 {
		a.holds[h] = struct{}{}
	} else if delete(a.holds, h); a.size == 0 {
		delete(p.accounts, h.Client)
	}
	if change < 0 && p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
}

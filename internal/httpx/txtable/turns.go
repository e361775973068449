package txtable

import (
	"context"
	"sync"
)

// turns is a mutex for each key.
type turns struct {
	mu    sync.Mutex
	taken map[string]*turn
}

type turn struct {
	held  chan struct{}
	users int
}

// Turn waits until no other request of this process has the turn at key, so
// that many waiters cost the database as much as one.
func (t *Table) Turn(ctx context.Context, key string) (leave func(), err error) {
	w := &t.waiters
	w.mu.Lock()
	if w.taken == nil {
		w.taken = make(map[string]*turn)
	}
	own := w.taken[key]
	if own == nil {
		own = &turn{held: make(chan struct{}, 1)}
		w.taken[key] = own
	}
	own.users++
	w.mu.Unlock()

	forget := func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if own.users--; own.users == 0 {
			delete(w.taken, key)
		}
	}
	select {
	case own.held <- struct{}{}:
		return func() { <-own.held; forget() }, nil
	case <-ctx.Done():
		forget()
		return nil, ctx.Err()
	}
}

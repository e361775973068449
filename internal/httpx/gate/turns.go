package gate

import (
	"context"
	"sync"
)

// turns is a semaphore for each key. It remembers a key only while that is in use.
type turns struct {
	mu     sync.Mutex
	queues map[string]*turnQueue
}

type turnQueue struct {
	slots chan struct{}
	users int // who hold a slot or wait for one
}

// take waits for one of a key's slots, and reports false if ctx ends first. Either
// way, leave must be called, and may be called again.
func (t *turns) take(ctx context.Context, key string, slots int) (leave func(), ok bool) {
	t.mu.Lock()
	q := t.queues[key]
	if q == nil {
		if t.queues == nil {
			t.queues = map[string]*turnQueue{}
		}
		q = &turnQueue{slots: make(chan struct{}, slots)}
		t.queues[key] = q
	}
	q.users++
	t.mu.Unlock()

	select {
	case q.slots <- struct{}{}:
		ok = true
	case <-ctx.Done():
	}
	return sync.OnceFunc(func() {
		if ok {
			<-q.slots
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		if q.users--; q.users == 0 {
			delete(t.queues, key)
		}
	}), ok
}

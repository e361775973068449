package retry

import (
	"context"
	"slices"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
)

// Repeats are the invalidations that a handler has made inside a database transaction.
// Until that commits, readers refill the cache with the old data, so each must be
// made again afterwards. The zero value is ready to use.
type Repeats struct {
	mu    sync.Mutex
	calls []func(context.Context) error
	taken bool
}

type repeatsKey struct{}

// Collect returns a context whose invalidations are added to r.
func (r *Repeats) Collect(ctx context.Context) context.Context {
	return context.WithValue(ctx, repeatsKey{}, r)
}

// Take returns the calls, and ends the collecting.
func (r *Repeats) Take() []func(context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	calls := r.calls
	r.calls, r.taken = nil, true
	return calls
}

// NoteInvalidation is how a store tells the [Repeats] of ctx, if it has any.
func NoteInvalidation(ctx context.Context, store core.Cache, keys, tags []string) {
	r, ok := ctx.Value(repeatsKey{}).(*Repeats)
	if !ok {
		return
	}
	keys, tags = slices.Clone(keys), slices.Clone(tags)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.taken {
		r.calls = append(r.calls, func(ctx context.Context) error { return store.Invalidate(ctx, keys, tags) })
	}
}

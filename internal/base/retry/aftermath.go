package retry

import (
	"context"
	"slices"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
)

// An Aftermath is what has to wait for the end of a database transaction, since
// nobody else sees the handler's writes before then. The zero value is ready to use.
type Aftermath struct {
	mu            sync.Mutex
	invalidations []func(context.Context) error
	calls         []func()
	over          bool
}

type aftermathKey struct{}

// Collect returns the context for the transaction's handler.
func (a *Aftermath) Collect(ctx context.Context) context.Context {
	return context.WithValue(ctx, aftermathKey{}, a)
}

// Take ends the collecting. It returns the invalidations to repeat, and the calls to make after them.
func (a *Aftermath) Take() (invalidations []func(context.Context) error, calls []func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	invalidations, calls = a.invalidations, a.calls
	a.invalidations, a.calls, a.over = nil, nil, true
	return invalidations, calls
}

// NoteInvalidation has an invalidation repeated when the transaction of ctx ends, if one is
// open. Until that commits, readers refill the cache with the old data.
func NoteInvalidation(ctx context.Context, store core.Cache, keys, tags []string) {
	whileOpen(ctx, func(a *Aftermath) {
		keys, tags := slices.Clone(keys), slices.Clone(tags)
		a.invalidations = append(a.invalidations, func(ctx context.Context) error { return store.Invalidate(ctx, keys, tags) })
	})
}

// AfterTransaction makes the call when the transaction of ctx ends, or now if none is open.
func AfterTransaction(ctx context.Context, call func()) {
	if !whileOpen(ctx, func(a *Aftermath) { a.calls = append(a.calls, call) }) {
		call()
	}
}

// whileOpen calls add under the lock of the Aftermath of ctx, if there is one that still collects.
func whileOpen(ctx context.Context, add func(*Aftermath)) (open bool) {
	a, ok := ctx.Value(aftermathKey{}).(*Aftermath)
	if !ok {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.over {
		add(a)
	}
	return !a.over
}

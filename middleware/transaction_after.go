package middleware

import (
	"context"
	"sync"

	"github.com/penstock-gateway/penstock/internal/base/retry"
)

// An aftermath is what has to wait for the end of a transaction, since nobody else
// sees the handler's writes before then.
type aftermath struct {
	repeats retry.Repeats

	mu    sync.Mutex
	calls []func()
	over  bool
}

type aftermathKey struct{}

func (a *aftermath) collect(ctx context.Context) context.Context {
	return context.WithValue(a.repeats.Collect(ctx), aftermathKey{}, a)
}

// afterTransaction makes the call when the transaction of ctx ends, or now if none is open.
func afterTransaction(ctx context.Context, call func()) {
	if a, ok := ctx.Value(aftermathKey{}).(*aftermath); !ok || !a.add(call) {
		call()
	}
}

func (a *aftermath) add(call func()) (added bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.over {
		a.calls = append(a.calls, call)
	}
	return !a.over
}

func (a *aftermath) take() (calls []func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	calls, a.calls, a.over = a.calls, nil, true
	return calls
}

// followUp does, once, what has waited for the transaction to end.
func (t *transaction) followUp() {
	t.invalidateAgain()
	for _, call := range t.after.take() {
		call()
	}
}

// invalidateAgain repeats the handler's invalidations.
func (t *transaction) invalidateAgain() {
	done := func(err error) {
		if retry.Worthwhile(err) {
			t.reporter.report(t.ctx, Event{Middleware: KindCache, Outcome: CacheStoreError, Tenant: t.tenant, Caller: t.caller, Err: err})
		}
	}
	var err error
	for _, call := range t.after.repeats.Take() {
		if !retry.Worthwhile(err) { // the client waits for one failure at most
			err = t.call(call)
		}
		task := retry.Task{Kind: retry.Invalidation, For: retry.InvalidationTime, Timeout: t.Timeout, Call: call, Done: done}
		if retry.Worthwhile(err) && !t.retries.Go(t.ctx, task) {
			done(err)
		}
	}
}

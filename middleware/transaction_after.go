package middleware

import (
	"context"

	"github.com/penstock-gateway/penstock/internal/base/retry"
)

// followUp does, once, what has waited for the transaction to end.
func (t *transaction) followUp() {
	invalidations, calls := t.after.Take()
	t.invalidateAgain(invalidations)
	for _, call := range calls {
		call()
	}
}

// invalidateAgain repeats the handler's invalidations.
func (t *transaction) invalidateAgain(invalidations []func(context.Context) error) {
	done := func(err error) {
		if retry.Worthwhile(err) {
			t.reporter.report(t.ctx, Event{Middleware: KindCache, Outcome: CacheStoreError, Tenant: t.tenant, Caller: t.caller, Err: err})
		}
	}
	var err error
	for _, call := range invalidations {
		if !retry.Worthwhile(err) { // the client waits for one failure at most
			err = t.call(call)
		}
		task := retry.Task{Kind: retry.Invalidation, For: retry.InvalidationTime, Timeout: t.Timeout, Call: call, Done: done}
		if retry.Worthwhile(err) && !t.retries.Go(t.ctx, task) {
			done(err)
		}
	}
}

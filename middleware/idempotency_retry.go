package middleware

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
)

const withdrawalTime = 10 * time.Minute

// call makes one call to the store, which the client's leaving does not cancel.
func (op *operation) call(do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(op.ctx, op.Timeout)
	defer cancel()
	return do(ctx)
}

// insist repeats the call that ends the claim, with the lock kept. After
// SaveWait it reports false and goes on in the background.
func (a *attempt) insist(outcome string, end func(context.Context) error) bool {
	began := time.Now()
	err := a.call(end)
	if !retry.Worthwhile(err) {
		a.ended(outcome, err)
		return true
	}
	last := make(chan error, 1)
	if !a.retries.Go(a.ctx, retry.Task{
		Kind: retry.Save, For: a.Retention, Timeout: a.Timeout, Call: end,
		Done: func(err error) { a.ended(outcome, err); last <- err },
	}) {
		a.ended(outcome, err)
		return false
	}
	select {
	case err := <-last:
		return !retry.Worthwhile(err)
	case <-time.After(a.SaveWait - time.Since(began)):
		a.report(IdempotencyDelayed, err)
		return false
	}
}

// withdraw takes back, in the background, a claim whose reply never came. The
// store may have granted it, and it would then lapse into an unknown outcome
// for a handler that never ran. Asking again with the same claim ID yields its
// token; if the claim had not arrived, the new one is given back just the same.
func (op *operation) withdraw(req core.Request) {
	req.Wait, req.Resolver = 0, ""
	store, key := op.store, op.storeKey // op would keep the body alive
	op.retries.Go(op.ctx, retry.Task{
		Kind: retry.Withdrawal, For: withdrawalTime, Timeout: op.Timeout,
		Call: func(ctx context.Context) error {
			claim, err := store.Begin(ctx, key, req)
			if err != nil || claim.State != core.Acquired {
				return err
			}
			return store.Abort(ctx, key, claim.Token)
		},
	})
}

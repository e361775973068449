package middleware

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

const (
	firstPause   = 20 * time.Millisecond
	longestPause = time.Second

	// While a store accepts calls and never answers, every request leaves a
	// withdrawal behind, so they are bounded.
	maxWithdrawals = 1024
	withdrawalTime = 10 * time.Minute
)

// call makes one call to the store, which the client's leaving does not cancel.
func (op *operation) call(do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(op.ctx, op.Timeout)
	defer cancel()
	return do(ctx)
}

// persist repeats a call until it has a final answer or patience runs out.
func (op *operation) persist(patience time.Duration, do func(context.Context) error) error {
	began := time.Now()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := op.call(do)
		if !worthRetrying(err) || time.Since(began) >= patience {
			return err
		}
		time.Sleep(pause/2 + rand.N(pause/2))
	}
}

// worthRetrying includes a full store and a rejected access key, both of which
// an operator can mend while the answer is still in memory.
func worthRetrying(err error) bool {
	return err != nil && !errors.Is(err, core.ErrNotOwner) &&
		!errors.Is(err, core.ErrInvalid) && !errors.Is(err, core.ErrWrongType)
}

// withdraw takes back, in the background, a claim whose reply never came. The
// store may have granted it, and it would then lapse into an unknown outcome
// for a handler that never ran. Asking again with the same claim ID yields its
// token; if the claim had not arrived, the new one is given back just the same.
func (op *operation) withdraw(req core.Request) {
	select {
	case op.withdrawals <- struct{}{}:
	default:
		return
	}
	req.Wait = 0
	op.body = nil // the goroutine would keep it alive
	go func() {
		defer func() { <-op.withdrawals }()
		_ = op.persist(withdrawalTime, func(ctx context.Context) error { // the failed claim was reported already
			claim, err := op.store.Begin(ctx, op.storeKey, req)
			if err != nil || claim.State != core.Acquired {
				return err
			}
			return op.store.Abort(ctx, op.storeKey, claim.Token)
		})
	}()
}

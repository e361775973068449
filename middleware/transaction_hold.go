package middleware

import (
	"context"
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/httpx/txtable"
)

// A handler that calls OutcomeUnknown, or ends the transaction itself, may have
// had an effect that no rollback undoes. Its key is held twice: in the store,
// where a person can settle it, and by a row, which outlasts the store's failures.

func endedProblem() *problem.Problem {
	return problem.New(problem.Internal, "The handler ended its transaction, and may have taken effect.")
}

// hold ends the transaction with an unknown outcome. The handler's writes have
// been undone, unless undoErr says why not.
func (t *transaction) hold(cause, undoErr error) {
	defer t.rollback(t.tx)
	if t.key == "" {
		t.report(IdempotencySkipped, cause)
		return
	}
	t.abandonInStore()
	if !t.covered && (t.OnUnknown != core.Retry || errors.Is(undoErr, txtable.ErrEnded)) {
		cause = errors.Join(cause, t.holdInTable(undoErr == nil))
	}
	t.report(IdempotencyUnknown, cause)
}

func (t *transaction) abandonInStore() {
	t.renewal.StopAndWait() // a renewal that landed later would make the key pending again
	if t.covered {
		OutcomeUnknown(t.ctx)
		return
	}
	store, key, req := t.store, t.storeKey, t.req // t would keep the body alive
	t.mirror.Insist(t.ctx, func(ctx context.Context) error {
		claim, err := store.Begin(ctx, key, req) // the same claim again, or the one that an outage prevented
		if err != nil || claim.State != core.Acquired {
			return err
		}
		return store.Abandon(ctx, key, claim.Token)
	})
}

// holdInTable writes the row in the transaction if it can, whose lock keeps retries out until then.
func (t *transaction) holdInTable(undone bool) error {
	row := t.row(nil, 0)
	if !undone || t.call(func(ctx context.Context) error { return t.tx.Commit(ctx, row) }) != nil {
		t.rollback(t.tx)
		if err := t.call(func(ctx context.Context) error { return t.table.Hold(ctx, row) }); err != nil {
			return err
		}
	}
	t.mirror.Publish(row, 0)
	return nil
}

// lift claims a held key that has been freed in the store.
func (t *transaction) lift() (*txtable.Tx, *txtable.Row, error) {
	ctx, cancel := context.WithTimeout(t.ctx, t.Timeout)
	defer cancel()
	if err := t.table.Lift(ctx, t.storeKey); err != nil {
		return nil, nil, err
	}
	return t.table.Claim(ctx, t.storeKey, t.req.Retention)
}

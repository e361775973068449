package engine

import (
	"bytes"
	"context"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

var (
	_ core.Replays   = (*Engine)(nil)
	_ core.Questions = (*Engine)(nil)
)

// Begin implements [core.Replays].
func (e *Engine) Begin(ctx context.Context, key string, req core.Request) (core.Claim, error) {
	return query(ctx, e, key, func(tx backend.Tx, key []byte, budget *backend.WaitBudget) (core.Claim, error) {
		claim, err := ops.Begin(tx, key, req, budget)
		claim.Result = bytes.Clone(claim.Result)
		return claim, err
	})
}

// Renew implements [core.Replays].
func (e *Engine) Renew(ctx context.Context, key string, token core.Token) error {
	return e.update(ctx, key, func(tx backend.Tx, key []byte) error { return ops.Renew(tx, key, token) })
}

// Complete implements [core.Replays].
func (e *Engine) Complete(ctx context.Context, key string, token core.Token, result []byte) error {
	return e.update(ctx, key, func(tx backend.Tx, key []byte) error { return ops.Complete(tx, key, token, result) })
}

// Abort implements [core.Replays].
func (e *Engine) Abort(ctx context.Context, key string, token core.Token) error {
	return e.update(ctx, key, func(tx backend.Tx, key []byte) error { return ops.Abort(tx, key, token) })
}

// Abandon implements [core.Replays].
func (e *Engine) Abandon(ctx context.Context, key string, token core.Token) error {
	return e.update(ctx, key, func(tx backend.Tx, key []byte) error { return ops.Abandon(tx, key, token) })
}

// Inspect describes the record of key, and changes nothing.
func (e *Engine) Inspect(ctx context.Context, key string) (core.Record, error) {
	return query(ctx, e, key, func(tx backend.Tx, key []byte, _ *backend.WaitBudget) (core.Record, error) {
		return ops.Inspect(tx, key)
	})
}

// Settle gives an unknown outcome the result that retries will get. Attempt is
// the [core.Record.AttemptID] of what was looked into. It fails with
// [core.ErrNothingToSettle] if the outcome is not unknown, or is another attempt's.
func (e *Engine) Settle(ctx context.Context, key string, attempt core.Token, result []byte) error {
	return e.update(ctx, key, func(tx backend.Tx, key []byte) error { return ops.Settle(tx, key, attempt, result) })
}

// Free settles an unknown outcome as not having happened, so that the next
// request runs. It takes an attempt, and fails, like [Engine.Settle].
func (e *Engine) Free(ctx context.Context, key string, attempt core.Token) error {
	return e.update(ctx, key, func(tx backend.Tx, key []byte) error { return ops.Free(tx, key, attempt) })
}

// NextQuestion implements [core.Questions].
func (e *Engine) NextQuestion(ctx context.Context, resolver string) (*core.Question, error) {
	return ops.NextQuestion(ctx, e.space, 0, resolver)
}

// Postpone implements [core.Questions].
func (e *Engine) Postpone(ctx context.Context, key string, attempt core.Token) error {
	return e.update(ctx, key, func(tx backend.Tx, key []byte) error { return ops.Postpone(tx, key, attempt) })
}

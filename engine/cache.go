package engine

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

var _ core.Cache = (*Engine)(nil)

// Get implements [core.Cache].
func (e *Engine) Get(ctx context.Context, key string, lookup core.Lookup) (core.Entry, error) {
	return query(ctx, e, key, func(tx backend.Tx, raw []byte, budget *backend.WaitBudget) (core.Entry, error) {
		entry, err := ops.Lookup(tx, raw, lookup, budget)
		entry.Value = inflight.Copy(key, entry.Value, lookup.Known)
		return entry, err
	})
}

// Fill implements [core.Cache].
func (e *Engine) Fill(ctx context.Context, key string, token core.Token, item core.Item) error {
	return e.updateWithSpare(ctx, key, func(tx backend.Tx, key []byte) error { return ops.Fill(tx, key, token, item) })
}

// Put stores an item without a claim, and discards a fill in flight.
func (e *Engine) Put(ctx context.Context, key string, item core.Item) error {
	return e.updateWithSpare(ctx, key, func(tx backend.Tx, key []byte) error { return ops.PutItem(tx, key, item) })
}

// RenewFill implements [core.Cache].
func (e *Engine) RenewFill(ctx context.Context, key string, token core.Token, d time.Duration) error {
	return e.update(ctx, key, func(tx backend.Tx, key []byte) error { return ops.RenewFill(tx, key, token, d) })
}

// AbandonFill implements [core.Cache].
func (e *Engine) AbandonFill(ctx context.Context, key string, token core.Token) error {
	return e.update(ctx, key, func(tx backend.Tx, key []byte) error { return ops.AbandonFill(tx, key, token) })
}

// Invalidate implements [core.Cache].
func (e *Engine) Invalidate(ctx context.Context, keys, tags []string) error {
	retry.NoteInvalidation(ctx, e, keys, tags)
	rawKeys, rawTags := asBytes(keys), asBytes(tags)
	return backend.Run(ctx, e.space, 0, rawKeys, backend.OpFunc(func(tx backend.Tx) error {
		return ops.Invalidate(tx, rawKeys, rawTags)
	}))
}

func asBytes(texts []string) [][]byte {
	raw := make([][]byte, len(texts))
	for i, text := range texts {
		raw[i] = []byte(text)
	}
	return raw
}

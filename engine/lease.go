package engine

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

var _ core.Windows = (*Engine)(nil)

// Acquire implements [core.Leases].
func (e *Engine) Acquire(ctx context.Context, key string, lease core.Lease) (core.Token, error) {
	var token core.Token
	var budget backend.WaitBudget
	err := e.updateWithSpare(ctx, key, func(tx backend.Tx, key []byte) (err error) {
		token, err = ops.Acquire(tx, key, lease, &budget)
		return err
	})
	if err != nil {
		return 0, err
	}
	return token, nil
}

// RenewLease implements [core.Leases].
func (e *Engine) RenewLease(ctx context.Context, key string, token core.Token, ttl time.Duration) error {
	return e.updateWithSpare(ctx, key, func(tx backend.Tx, key []byte) error { return ops.RenewLease(tx, key, token, ttl) })
}

// ReleaseLease implements [core.Leases].
func (e *Engine) ReleaseLease(ctx context.Context, key string, token core.Token) error {
	return e.updateWithSpare(ctx, key, func(tx backend.Tx, key []byte) error { return ops.ReleaseLease(tx, key, token) })
}

// updateWithSpare is update for an operation that also needs [ops.SpareKey].
func (e *Engine) updateWithSpare(ctx context.Context, key string, run func(tx backend.Tx, key []byte) error) error {
	name := []byte(key)
	return e.run(ctx, func(tx backend.Tx) error { return run(tx, name) }, name, ops.SpareKey(name))
}

// ClaimWindow implements [core.Windows].
func (e *Engine) ClaimWindow(ctx context.Context, key string, claim core.WindowClaim) (core.Token, error) {
	var token core.Token
	var budget backend.WaitBudget
	leaseKey := []byte(key)
	err := e.run(ctx, func(tx backend.Tx) (err error) {
		token, err = ops.ClaimWindow(tx, leaseKey, claim, &budget)
		return err
	}, leaseKey, ops.SpareKey(leaseKey), ops.WindowLogKey(leaseKey))
	if err != nil {
		return 0, err
	}
	return token, nil
}

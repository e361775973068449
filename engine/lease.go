package engine

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/backend"
	"github.com/penstock-gateway/penstock/internal/ops"
)

var _ core.Windows = (*Engine)(nil)

// Acquire implements [core.Leases].
func (e *Engine) Acquire(ctx context.Context, key string, lease core.Lease) (core.Token, error) {
	return query(ctx, e, key, func(tx backend.Tx, key []byte, patience *backend.Patience) (core.Token, error) {
		return ops.Acquire(tx, key, lease, patience)
	})
}

// RenewLease implements [core.Leases].
func (e *Engine) RenewLease(ctx context.Context, key string, token core.Token, ttl time.Duration) error {
	return e.update(ctx, key, func(tx backend.Tx, key []byte) error { return ops.RenewLease(tx, key, token, ttl) })
}

// ReleaseLease implements [core.Leases].
func (e *Engine) ReleaseLease(ctx context.Context, key string, token core.Token) error {
	return e.update(ctx, key, func(tx backend.Tx, key []byte) error { return ops.ReleaseLease(tx, key, token) })
}

// ClaimWindow implements [core.Windows].
func (e *Engine) ClaimWindow(ctx context.Context, key string, claim core.WindowClaim) (core.Token, error) {
	var token core.Token
	var patience backend.Patience
	leaseKey := []byte(key)
	err := e.run(ctx, func(tx backend.Tx) (err error) {
		token, err = ops.ClaimWindow(tx, leaseKey, claim, &patience)
		return err
	}, leaseKey, ops.WindowLogKey(leaseKey))
	if err != nil {
		return 0, err
	}
	return token, nil
}

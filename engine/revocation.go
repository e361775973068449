package engine

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

var _ core.Revocations = (*Engine)(nil)

// RevokeToken implements [core.Revocations].
func (e *Engine) RevokeToken(ctx context.Context, id string, expires time.Time) error {
	return e.run(ctx, func(tx backend.Tx) error { return ops.RevokeToken(tx, id, expires) }, ops.TokenKey(id))
}

// RevokeSubject implements [core.Revocations].
func (e *Engine) RevokeSubject(ctx context.Context, subject string, cutoff core.Cutoff) error {
	return e.run(ctx, func(tx backend.Tx) error { return ops.RevokeSubject(tx, subject, cutoff) }, ops.SubjectKey(subject))
}

// Revoked implements [core.Revocations]. With an error it reports true.
func (e *Engine) Revoked(ctx context.Context, token core.TokenClaims) (revoked bool, err error) {
	err = e.run(ctx, func(tx backend.Tx) (err error) {
		revoked, err = ops.Revoked(tx, token)
		return err
	}, ops.TokenKey(token.ID), ops.SubjectKey(token.Subject))
	return revoked || err != nil, err
}

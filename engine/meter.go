package engine

import (
	"context"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/policy"
)

var _ core.Meters = (*Engine)(nil)

// Meters implements [core.Meters].
func (e *Engine) Meters(ctx context.Context, q core.MeterQuery) ([]core.MeterRow, string, error) {
	return policy.MeterPage(ctx, e.space, q)
}

package engine

import (
	"context"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/policy"
)

// Credit adds to a tenant's prepaid balance, once for each ID.
func (e *Engine) Credit(ctx context.Context, credit core.Credit) (core.Credited, error) {
	op := &policy.Op{Request: policy.CreditRequest(credit)}
	if err := e.runPolicyOp(ctx, op); err != nil {
		return core.Credited{}, err
	}
	return op.Credited, nil
}

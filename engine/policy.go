package engine

import (
	"context"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/policy"
)

// WithPolicies adds named policies. They are not stored: give them to every
// [Open], which fails if one is invalid. Their counters keep the usage so far
// when the figures change. What [Engine.PutPolicy] has stored takes their place.
func WithPolicies(policies ...core.Policy) Option {
	return func(cfg *settings) { cfg.Catalog.Policies = append(cfg.Catalog.Policies, policies...) }
}

// WithTenants adds the plans, overrides and standing of tenants. Like policies
// they are not stored, and what they refer to must be among [WithPolicies].
// What [Engine.PutTenant] has stored takes their place.
func WithTenants(tenants ...core.Tenant) Option {
	return func(cfg *settings) { cfg.Catalog.Tenants = append(cfg.Catalog.Tenants, tenants...) }
}

// Usage reads how much of each limit the subject has used, and spends nothing.
func (e *Engine) Usage(ctx context.Context, subject core.Subject) (core.Usage, error) {
	op := newPolicyOp(policy.Read, subject)
	defer freePolicyOp(op)
	if err := e.runPolicyOp(ctx, op); err != nil {
		return core.Usage{}, err
	}
	return op.Usage, nil
}

// Reset makes the named limits whole again for the subject. Without names it
// takes all that a check would charge, but for [core.PerAll] limits, unless the
// subject has no tenant, caller or address. The totals of closed periods stay.
func (e *Engine) Reset(ctx context.Context, subject core.Subject, limits ...string) error {
	op := newPolicyOp(policy.Reset, subject)
	defer freePolicyOp(op)
	op.Only = limits
	return e.runPolicyOp(ctx, op)
}

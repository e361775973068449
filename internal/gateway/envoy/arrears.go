package envoy

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/doubt"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// owe has what a batch was charged in an outage reported to the store afterwards,
// unless the run that failed with cause may have charged it.
func (b *batch) owe(memory *gate.Memory, store gate.Adjuster, cause error) {
	for i := range b.steps {
		s := &b.steps[i]
		subject, amounts, admitted := s.op.Subject, s.charge, time.Now()
		switch {
		case (s.kind == check || s.kind == checkSpent) && !b.refused && s.decision.Allowed():
			amounts.Cost = max(amounts.Cost, 1)
		case s.kind != adjust && s.kind != checkSpent:
			continue
		}
		p := b.catalog.Policy(subject.Policy)
		metered := p != nil && subject.Tenant != "" && (p.Meter || slices.ContainsFunc(p.Limits, isBalance))
		amounts.Units, amounts.Unverified = maps.Clone(amounts.Units), s.kind != adjust
		doubt.Without(cause, func() { memory.Owe(store, &subject, amounts, admitted, metered) })
	}
}

func isBalance(l core.Limit) bool { return l.Algorithm == core.Balance }

// An adjuster takes those reports for one namespace.
type adjuster struct {
	node      *node.Node
	namespace string
}

func (a adjuster) Adjust(ctx context.Context, subject core.Subject, delta core.Charge) error {
	op := &policy.Op{Request: policy.Request{Action: policy.Adjust, Namespace: a.namespace, Subject: subject, Charge: delta}}
	if err := a.node.Policies.Prepare(op); err != nil {
		return err
	}
	return backend.Run(ctx, a.node.Backend.Namespace(a.namespace), 0, op.Keys(), op)
}

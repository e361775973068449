package node

import (
	"context"
	"maps"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/service/usage"
)

// EachUser visits the subjects with counters in a namespace, and the tenants with
// a history there, many of them more than once. It reports whether some may be missing.
func (n *Node) EachUser(ctx context.Context, namespace string, visit func(core.Subject)) (partial bool, err error) {
	if err := policy.EachOwner(ctx, n.Backend.Namespace(namespace), "", visit); err != nil {
		return false, err
	}
	return n.Usage.Active(ctx, namespace, usage.Retention, func(pairs []usage.Pair) error {
		for _, pair := range pairs {
			visit(core.Subject{Policy: pair.Policy, Tenant: pair.Tenant})
		}
		return nil
	})
}

// An Impact is what a change to a policy would do to its tenants now. A tenant is
// refused if it, or any of its callers, has no room for one more unit in some namespace.
type Impact struct {
	Tenants       int // that use the policy
	Before, After map[string]bool
	Partial       bool // some tenants may be missing
}

// Preview returns the impact of storing p, and changes nothing.
func (n *Node) Preview(ctx context.Context, p core.Policy) (Impact, error) {
	before := n.Catalog.View()
	after, err := before.WithPolicy(p)
	if err != nil {
		return Impact{}, err
	}
	impact, tenants := Impact{Before: map[string]bool{}, After: map[string]bool{}}, map[string]bool{}
	for _, namespace := range before.Namespaces() {
		users := map[[3]string]core.Subject{}
		partial, err := n.EachUser(ctx, namespace, func(s core.Subject) {
			if s.Policy == p.Name {
				users[[3]string{s.Tenant, s.Caller, s.Address}], tenants[s.Tenant] = s, true
			}
		})
		if err != nil {
			return Impact{}, err
		}
		impact.Partial = impact.Partial || partial
		subjects := slices.Collect(maps.Values(users))
		for view, refused := range map[*catalog.View]map[string]bool{before: impact.Before, after: impact.After} {
			err := n.Policies.ReadEach(ctx, n.Backend.Namespace(namespace), view, subjects, func(op *policy.Op) {
				if op.Refuses() {
					refused[op.Subject.Tenant] = true
				}
			})
			if err != nil {
				return Impact{}, err
			}
		}
	}
	impact.Tenants = len(tenants)
	return impact, nil
}

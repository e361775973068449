package node

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A Viewer is an access key that looks at tenants. The catalog is server-wide,
// so only an admin sees those that have nothing to do with its namespace.
type Viewer struct {
	Node  *Node
	Grant access.Grant

	// Tx is the transaction that the viewer is in, if any. It holds the whole namespace.
	Tx backend.Tx
}

// SeesAll reports whether no tenant is hidden: from an admin, or on a server
// with one namespace.
func (v Viewer) SeesAll() bool {
	return v.Grant.Role == access.Admin || len(v.Node.Catalog.View().Namespaces()) == 1
}

// Sees reports whether the tenant has a history, counters, credit or a meter in the viewer's namespace.
func (v Viewer) Sees(ctx context.Context, tenant string) (bool, error) {
	if tenant == "" || v.SeesAll() {
		return true, nil
	}
	for _, name := range v.Node.Catalog.View().PolicyNames() {
		history, err := v.Node.Usage.History(ctx, v.Grant.Namespace, name, tenant, time.Time{}, time.Time{})
		if err != nil || len(history.Minutes) > 0 {
			return err == nil, err
		}
		if used, err := v.hasUsed(ctx, core.Subject{Policy: name, Tenant: tenant}); used || err != nil {
			return used, err
		}
	}
	return false, nil
}

func (v Viewer) hasUsed(ctx context.Context, subject core.Subject) (bool, error) {
	op, err := v.read(ctx, subject)
	if err != nil {
		return false, err
	}
	return len(op.Usage.Metered) > 0 || slices.ContainsFunc(op.Usage.Limits, func(l core.LimitUsage) bool {
		credited := l.Algorithm == core.Balance && l.Limit > 0
		return credited || l.Per != core.PerAll && l.Per != core.PerAddress && (l.Used > 0 || len(l.Closed) > 0)
	}), nil
}

// Mask puts a name that nobody has in place of a tenant whose plan and figures
// the viewer may not read. An app key could learn them from a check anyway.
func (v Viewer) Mask(ctx context.Context, subject *core.Subject) error {
	if v.Grant.Role != access.Read {
		return nil
	}
	seen, err := v.Sees(ctx, subject.Tenant)
	if !seen && err == nil {
		seen, err = v.hasUsed(ctx, *subject) // by inline limits, or as a caller
	}
	if !seen {
		subject.Tenant = rand.Text()
	}
	return err
}

// Usage reads the limits of a subject, as far as the viewer may see them.
func (v Viewer) Usage(ctx context.Context, subject core.Subject) (*policy.Op, error) {
	if err := v.Mask(ctx, &subject); err != nil {
		return nil, err
	}
	return v.read(ctx, subject)
}

func (v Viewer) read(ctx context.Context, subject core.Subject) (*policy.Op, error) {
	op := &policy.Op{Request: policy.Request{Action: policy.Read, Namespace: v.Grant.Namespace, Subject: subject}}
	if err := v.Node.Policies.Prepare(op); err != nil {
		return nil, err
	}
	if v.Tx != nil {
		return op, op.Run(v.Tx)
	}
	return op, backend.Run(ctx, v.Node.Backend.Namespace(op.Namespace), 0, op.Keys(), op)
}

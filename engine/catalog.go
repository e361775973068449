package engine

import (
	"context"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/document"
)

var _ core.Catalog = (*Engine)(nil)

// Tenant implements [core.Catalog].
func (e *Engine) Tenant(ctx context.Context, name string) (core.Tenant, error) {
	return document.Tenants.Get(ctx, e.node.Catalog, name)
}

// PutTenant implements [core.Catalog].
func (e *Engine) PutTenant(ctx context.Context, tenant core.Tenant) error {
	return document.Tenants.Put(ctx, e.node.Catalog, tenant)
}

// UpdateTenant implements [core.Catalog].
func (e *Engine) UpdateTenant(ctx context.Context, name string, change func(*core.Tenant) error) error {
	return document.Tenants.Update(ctx, e.node.Catalog, name, change)
}

// DeleteTenant implements [core.Catalog].
func (e *Engine) DeleteTenant(ctx context.Context, name string) error {
	return e.node.Catalog.DeleteDocument(ctx, document.Tenants.Noun, name)
}

// Policy implements [core.Catalog].
func (e *Engine) Policy(ctx context.Context, name string) (core.Policy, error) {
	return document.Policies.Get(ctx, e.node.Catalog, name)
}

// PutPolicy implements [core.Catalog].
func (e *Engine) PutPolicy(ctx context.Context, policy core.Policy) error {
	return document.Policies.Put(ctx, e.node.Catalog, policy)
}

// UpdatePolicy implements [core.Catalog].
func (e *Engine) UpdatePolicy(ctx context.Context, name string, change func(*core.Policy) error) error {
	return document.Policies.Update(ctx, e.node.Catalog, name, change)
}

// DeletePolicy implements [core.Catalog].
func (e *Engine) DeletePolicy(ctx context.Context, name string) error {
	return e.node.Catalog.DeleteDocument(ctx, document.Policies.Noun, name)
}

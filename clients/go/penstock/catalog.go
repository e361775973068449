package penstock

import (
	"context"
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/document"
)

var _ core.Catalog = (*Client)(nil)

// Tenant implements [core.Catalog].
func (c *Client) Tenant(ctx context.Context, name string) (core.Tenant, error) {
	return document.Tenants.Get(ctx, documents{c}, name)
}

// PutTenant implements [core.Catalog].
func (c *Client) PutTenant(ctx context.Context, tenant core.Tenant) error {
	return document.Tenants.Put(ctx, documents{c}, tenant)
}

// UpdateTenant implements [core.Catalog].
func (c *Client) UpdateTenant(ctx context.Context, name string, change func(*core.Tenant) error) error {
	return document.Tenants.Update(ctx, documents{c}, name, change)
}

// DeleteTenant implements [core.Catalog].
func (c *Client) DeleteTenant(ctx context.Context, name string) error {
	return documents{c}.DeleteDocument(ctx, document.Tenants.Noun, name)
}

// Policy implements [core.Catalog].
func (c *Client) Policy(ctx context.Context, name string) (core.Policy, error) {
	return document.Policies.Get(ctx, documents{c}, name)
}

// PutPolicy implements [core.Catalog].
func (c *Client) PutPolicy(ctx context.Context, policy core.Policy) error {
	return document.Policies.Put(ctx, documents{c}, policy)
}

// UpdatePolicy implements [core.Catalog].
func (c *Client) UpdatePolicy(ctx context.Context, name string, change func(*core.Policy) error) error {
	return document.Policies.Update(ctx, documents{c}, name, change)
}

// DeletePolicy implements [core.Catalog].
func (c *Client) DeletePolicy(ctx context.Context, name string) error {
	return documents{c}.DeleteDocument(ctx, document.Policies.Noun, name)
}

// documents is the server's catalog, which takes the admin role.
type documents struct{ client *Client }

func (d documents) Document(ctx context.Context, noun, name string) (doc, version string, err error) {
	r, err := d.client.do(ctx, newCommand(repeatable, "CATALOG.GET", noun, name))
	if err != nil {
		return "", "", err
	}
	f := r.fields()
	doc, version = f.text(), f.text()
	return doc, version, f.end()
}

// PutDocument is never resent: a second run would find another version, and the change be made twice.
func (d documents) PutDocument(ctx context.Context, noun, doc, version string) (bool, error) {
	err := d.client.confirm(ctx, newCommand(onlyOnce, "CATALOG.PUT", noun, doc).textOption("VERSION", version), errOtherVersion)
	if errors.Is(err, errOtherVersion) {
		return false, nil
	}
	return err == nil, err
}

var errOtherVersion = errors.New("the entry is at another version")

func (d documents) DeleteDocument(ctx context.Context, noun, name string) error {
	_, err := d.client.do(ctx, newCommand(onlyOnce, "CATALOG.DELETE", noun, name))
	return err
}

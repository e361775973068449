package rest

import (
	"cmp"
	"context"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

func (s *session) viewer() node.Viewer { return node.Viewer{Node: s.Node, Grant: s.grant} }

func (s *session) ListTenants(ctx context.Context, r oapi.ListTenantsRequestObject) (oapi.ListTenantsResponseObject, error) {
	page, err := pageOf(r.Params.After, r.Params.PageSize)
	if err != nil {
		return nil, err
	}
	entries, next, err := s.tenants(ctx, r.Params.Plan, page)
	return oapi.ListTenants200JSONResponse{Tenants: mapped(entries, showTenant), Next: next}, err
}

// tenants returns a page of the whole catalog, or else of its tenants that use the session's namespace.
func (s *session) tenants(ctx context.Context, plan string, page catalog.Page) (entries []catalog.Entry[core.Tenant], next string, err error) {
	if s.viewer().SeesAll() {
		return s.Node.Catalog.Tenants(plan, page)
	}
	view := s.Node.Catalog.View()
	names, next, _, err := s.tenantNames(ctx, page, func(name string) bool {
		t := view.Tenant(name)
		return t != nil && (plan == "" || t.Plan == plan)
	})
	for _, name := range names {
		if entry, err := s.Node.Catalog.Tenant(name); err == nil { // or it has just been deleted
			entries = append(entries, entry)
		}
	}
	return entries, next, err
}

func (s *session) GetTenant(ctx context.Context, r oapi.GetTenantRequestObject) (oapi.GetTenantResponseObject, error) {
	entry, err := s.Node.Catalog.Tenant(r.Tenant)
	if err == nil {
		if seen, err := s.viewer().Sees(ctx, r.Tenant); !seen {
			return nil, cmp.Or(err, catalog.ErrNotFound)
		}
	}
	shown := showTenant(entry)
	return oapi.GetTenant200JSONResponse{Body: shown, Headers: oapi.GetTenant200ResponseHeaders{ETag: shown.Etag}}, err
}

func (s *session) PutTenant(ctx context.Context, r oapi.PutTenantRequestObject) (oapi.PutTenantResponseObject, error) {
	condition, err := checkPut(r.Tenant, r.Body.Name, r.Params.IfMatch, r.Params.IfNoneMatch)
	if err != nil {
		return nil, err
	}
	entry, created, err := s.Node.Catalog.PutTenant(ctx, readTenant(r.Tenant, r.Body), condition)
	if err != nil {
		return nil, err
	}
	shown := showTenant(entry)
	s.audit("put tenant", r.Tenant, "value", asJSON(shown))
	if created {
		return oapi.PutTenant201JSONResponse{Body: shown, Headers: oapi.PutTenant201ResponseHeaders{ETag: shown.Etag}}, nil
	}
	return oapi.PutTenant200JSONResponse{Body: shown, Headers: oapi.PutTenant200ResponseHeaders{ETag: shown.Etag}}, nil
}

func (s *session) DeleteTenant(ctx context.Context, r oapi.DeleteTenantRequestObject) (oapi.DeleteTenantResponseObject, error) {
	return oapi.DeleteTenant204Response{}, s.remove(ctx, "delete tenant", r.Tenant, r.Params.IfMatch, s.Node.Catalog.DeleteTenant)
}

func readTenant(name string, t *oapi.Tenant) core.Tenant {
	return core.Tenant{
		Name: name, Plan: t.Plan, Overrides: mapped(t.Overrides, readOverride),
		Blocked: t.Blocked, Exempt: t.Exempt, BillingDay: int(orZero(t.BillingDay)),
	}
}

func showTenant(e catalog.Entry[core.Tenant]) oapi.Tenant {
	t := e.Value
	return oapi.Tenant{
		Name: t.Name, Plan: t.Plan, Overrides: mapped(t.Overrides, showOverride),
		Blocked: t.Blocked, Exempt: t.Exempt, BillingDay: unlessZero(int64(t.BillingDay)),
		Source: oapi.Source(e.Source), Etag: etag(e.Version),
	}
}

func readOverride(o oapi.Override) core.Override {
	patch := readPatch(oapi.Patch{Limit: o.Limit, Unlimited: o.Unlimited, Burst: o.Burst, PeriodMs: o.PeriodMs})
	return core.Override{Policy: o.Policy, Name: o.Name, Patch: patch, Expires: o.Expires}
}

func showOverride(o core.Override) oapi.Override {
	p := showPatch(o.Patch)
	return oapi.Override{Policy: o.Policy, Name: o.Name, Limit: p.Limit, Unlimited: p.Unlimited, Burst: p.Burst, PeriodMs: p.PeriodMs, Expires: o.Expires.UTC()}
}

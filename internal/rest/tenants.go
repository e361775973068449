package rest

import (
	"cmp"
	"context"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

func (s *session) FindTenants(ctx context.Context, r oapi.FindTenantsRequestObject) (oapi.FindTenantsResponseObject, error) {
	page, err := pageOf(r.Params.After, r.Params.PageSize)
	if err != nil {
		return nil, err
	}
	view, part := s.Node.Catalog.View(), folded(r.Params.Search)
	names, next, partial, err := s.tenantNames(ctx, page, func(name string) bool { return part == "" || strings.Contains(folded(name), part) })
	return oapi.FindTenants200JSONResponse{Next: next, Partial: partial, Tenants: mapped(names, func(name string) oapi.FoundTenant {
		t := view.Tenant(name)
		if t == nil {
			return oapi.FoundTenant{Name: name}
		}
		return oapi.FoundTenant{Name: name, InCatalog: true, Plan: t.Plan, Blocked: t.Blocked, Exempt: t.Exempt}
	})}, err
}

// folded goes through upper case for the letters that have two lower ones.
func folded(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// tenantNames returns a page of the wanted tenants that use the session's namespace,
// and of the others in the catalog if the session may see them.
func (s *session) tenantNames(ctx context.Context, page catalog.Page, wanted func(string) bool) (names []string, next string, partial bool, err error) {
	size := cmp.Or(page.Size, catalog.DefaultPageSize)
	first := backend.FirstKeys{Most: size + 1}
	offer := func(name string) {
		if name > page.After && wanted(name) {
			first.Add(name)
		}
	}
	if s.viewer().SeesAll() {
		s.Node.Catalog.View().EachTenant(offer)
	}
	partial, err = s.Node.EachUser(ctx, s.grant.Namespace, func(user core.Subject) { offer(user.Tenant) })
	if names = first.Keys; len(names) > size {
		names, next = names[:size], names[size-1]
	}
	return names, next, partial, err
}

package rest

import (
	"cmp"
	"context"
	"net/http"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
)

func (s *session) ListRoutes(context.Context, oapi.ListRoutesRequestObject) (oapi.ListRoutesResponseObject, error) {
	return oapi.ListRoutes200JSONResponse{Routes: mapped(s.gateway.routes.Load().Config.Routes, showRoute)}, nil
}

func showRoute(r config.Route) oapi.Route {
	shown := oapi.Route{
		Line: r.Line, Methods: r.Methods, Host: string(r.Host), Path: r.Path.String(), Upstream: r.Upstream,
		Token: string(r.Token), APIKey: string(r.APIKey), Idempotency: r.Idempotency != nil, Cache: r.Cache != nil, Usage: r.Usage,
		Policies: mapped(r.Limits, func(l config.Limit) string { return l.Policy }),
	}
	if r.Tenant != (config.Source{}) {
		shown.Tenant = r.Tenant.String()
	}
	return shown
}

func (s *session) ExplainRequest(ctx context.Context, r oapi.ExplainRequestRequestObject) (oapi.ExplainRequestResponseObject, error) {
	header := http.Header{}
	for name, values := range r.Body.Headers {
		for _, value := range values {
			header.Add(name, value)
		}
	}
	request, err := routes.Described(r.Body.Method, r.Body.URL, header)
	if err != nil {
		return nil, invalidField("url", "must be a path or a URL: "+clip(err.Error()))
	}
	var failure error
	e, refusal := s.gateway.routes.Load().ExplainWith(request.WithContext(ctx), s.Node.Now(), routes.Catalog{
		Name: "the catalog",
		Policy: func(name string) (core.Policy, bool) {
			entry, err := s.Node.Catalog.Policy(name)
			return entry.Value, err == nil
		},
		Tenant: func(name string) (tenant core.Tenant) {
			entry, err := s.Node.Catalog.Tenant(name)
			if err != nil {
				return tenant
			}
			seen, err := s.viewer().Sees(ctx, name)
			if failure = cmp.Or(failure, err); seen {
				return entry.Value
			}
			return tenant
		},
	})
	if refusal != nil {
		e.Rows = []routes.Row{{Label: "Refused", Text: refusal.Error()}}
	}
	shown := oapi.ExplainRequest200JSONResponse{
		Tenant: e.Tenant, Rows: mapped(e.Rows, func(row routes.Row) oapi.ExplanationRow { return oapi.ExplanationRow(row) }),
	}
	if e.Route != nil {
		shown.Line = e.Route.Line
	}
	return shown, failure
}

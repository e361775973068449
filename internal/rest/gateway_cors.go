package rest

import (
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// request describes the original request, whose header is that of the check.
func (o originalRequest) request(check *http.Request) routes.Request {
	return routes.Request{Method: o.method, Host: o.host, Target: o.target, Header: check.Header, HasBody: check.ContentLength != 0}
}

// preflight decides on a CORS preflight for a route. A check cannot answer one,
// since gateways forward whatever gets a 2xx, so it is left to the service.
func (g *gateway) preflight(table *routes.Table, m routes.Match, check *http.Request, original routes.Request) *problem.Problem {
	if refusal := routes.RefuseLookalikes(check.Header); refusal != nil || m.Route == nil {
		return refusal
	}
	if cors := table.CORS(m, original); cors != nil && !routes.Allows(cors) {
		return problem.New(problem.Forbidden, "The route's cors setting does not allow this origin, method or header.")
	}
	if !g.preflights.Admit(clientaddr.Resolver(table.Config.TrustedProxies).Forwarded(check)) {
		return problem.New(problem.LimitExceeded, "This address has sent too many preflights.").After(time.Second)
	}
	return nil
}

// refusalCORS returns the headers that let a page read a refusal. An answer that
// is allowed gets its own from the service.
func refusalCORS(table *routes.Table, original routes.Request) http.Header {
	m, _ := table.Route(original) // one without a route gets those of the file
	return table.CORS(m, original)
}

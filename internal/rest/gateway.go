package rest

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/service/access"
)

// gatewayOptions are what a gateway needs.
type gatewayOptions struct {
	Keys        access.Keys
	Limiter     func(namespace string) core.Limiter        // called for each check
	Revocations func(namespace string) core.Revocations    // the same
	APIKeys     func(namespace string) core.APIKeyVerifier // the same
	Logger      *slog.Logger                               // nil discards
}

// A gateway answers the checks under /v1/gateway/, by which nginx, Traefik,
// Caddy and Envoy ask whether a request may pass.
//
// It must get requests as they arrive. Their Host, Origin, Authorization and path
// may be the end user's, so it does its own authentication.
type gateway struct {
	options    gatewayOptions
	routes     atomic.Pointer[gatewayRoutes]
	memories   sync.Map // a *gate.Memory for each namespace; it outlasts a reload
	preflights *gate.Preflights
	failureLog rate.Sometimes
}

// newGateway returns a gateway with no routes, which lets everything pass.
func newGateway(options gatewayOptions) *gateway {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	g := &gateway{options: options, preflights: gate.NewPreflights(), failureLog: rate.Sometimes{Interval: time.Second}}
	g.SetRoutes(&routes.Table{Config: new(config.Config)})
	return g
}

// SetRoutes replaces the routes. Checks under way finish with the old ones.
func (g *gateway) SetRoutes(table *routes.Table) {
	if previous := g.routes.Load(); previous != nil {
		table.Inherit(previous.Table)
	}
	g.routes.Store(newGatewayRoutes(table, g.options.Logger))
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store") // an answer holds for one request
	kind := gatewayKindOf(r)
	grant, refusal := g.admit(kind, r)
	if refusal != nil {
		kind.fail(w, refusal)
		return
	}
	original, refusal := kind.original(r)
	if refusal != nil {
		kind.fail(w, refusal)
		return
	}
	table, request := g.routes.Load().Table, original.request(r)
	if m, ok := table.Preflight(request, false); ok {
		refusal = g.preflight(table, m, r, request)
	} else if refusal = g.decide(w.Header(), r, original, grant.Namespace); refusal != nil {
		maps.Copy(w.Header(), refusalCORS(table, request))
	}
	if refusal != nil {
		kind.refuse(w, refusal)
		return
	}
	w.WriteHeader(http.StatusOK)
}

// route finds the route of the original request. It refuses one with a setting that
// a check would get wrong: it would let every retry through, or lock out users whose
// logins succeed.
func (g *gateway) route(table *routes.Table, original originalRequest, header http.Header) (routes.Match, *problem.Problem) {
	m, refusal := table.Route(routes.Request{Method: original.method, Host: original.host, Target: original.target, Header: header})
	var setting string
	switch {
	case m.Route == nil:
		return m, refusal
	case routes.Replays(m.Route.Idempotency, original.method):
		setting = "idempotency"
	case slices.ContainsFunc(m.Route.Limits, func(l config.Limit) bool { return l.CountStatuses != nil }):
		setting = "count_statuses"
	default:
		return m, refusal
	}
	g.logFailure("", fmt.Errorf("the route on line %d has %s, which only the proxy applies; "+
		"send its requests through penstock proxy, and take the setting out of the server's file", m.Route.Line, setting))
	return m, problem.New(problem.Misconfigured, "The request was not run. Its route has "+setting+", which a gateway check cannot apply.")
}

// admit decides whether the gateway itself may ask.
func (g *gateway) admit(kind gatewayKind, r *http.Request) (access.Grant, *problem.Problem) {
	if kind == noGateway {
		return access.Grant{}, problem.New(problem.NotFound, "The checks are forward-auth, nginx and envoy/*.")
	}
	secret := firstValue(r.Header, "Penstock-Key")
	grant, ok := g.options.Keys.Authenticate(secret)
	switch {
	case !ok:
		return grant, problem.New(problem.Unauthorized, "The gateway must send an access key in Penstock-Key.")
	case !grant.Role.Covers(access.Gateway):
		return grant, problem.New(problem.Forbidden, "The gateway's access key needs the role gateway, app or admin.")
	case secret == "" && straightFromBrowser(r):
		return grant, problem.New(problem.Forbidden, "A web page may not call this server.")
	}
	return grant, nil
}

// straightFromBrowser tells a page's own request from one that a gateway passes
// on: a page cannot add X-Forwarded-For to a request for another origin.
func straightFromBrowser(r *http.Request) bool {
	return r.Header["X-Forwarded-For"] == nil && (r.Header["Origin"] != nil || r.Header["Sec-Fetch-Site"] != nil)
}

// firstValue is Header.Get for a name that is already canonical.
func firstValue(h http.Header, name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

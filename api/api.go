// Package api is Penstock's HTTP interface: the REST routes of openapi.yaml, and the
// checks that gateways call. It only translates; the rules are the engine's.
//
// The routes are the interface. Only "penstock serve" can call this package, and
// it is not part of the Go API.
package api

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"

	"github.com/go-chi/chi/v5"
	"github.com/go-playground/validator/v10"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/penstock-gateway/penstock/api/internal/console"
	"github.com/penstock-gateway/penstock/api/internal/oapi"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/server/httpport"
	"github.com/penstock-gateway/penstock/internal/service/metrics"
)

// NewHandler returns the handler of the HTTP port.
func NewHandler(opts httpport.Options) httpport.Handler {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	d := &router{Options: opts, router: chi.NewRouter(), validator: newValidator()}
	d.gateway = newGateway(gatewayOptions{
		Keys:        opts.Node.Catalog,
		Limiter:     func(namespace string) core.Limiter { return opts.Engine.Namespace(namespace) },
		Revocations: func(namespace string) core.Revocations { return opts.Engine.Namespace(namespace) },
		Logger:      opts.Logger,
	})
	d.metrics = sync.OnceValue(func() *prometheus.Registry { return metrics.New(opts.Node) })
	d.router.Get("/debug/pprof/*", d.serveProfile)
	d.router.NotFound(notFound)
	d.router.MethodNotAllowed(d.methodNotAllowed)
	for path, page := range console.Routes(oapi.Spec) {
		d.router.Method(http.MethodGet, path, page)
	}
	oapi.HandlerWithOptions(oapi.NewStrictHandler(d), oapi.ChiServerOptions{
		BaseRouter: d.router,
		ErrorHandlerFunc: func(w http.ResponseWriter, r *http.Request, err error) {
			d.Fail(w, r, parameterProblem(err))
		},
	})
	return d
}

// A router routes requests, and does what all operations have in common.
type router struct {
	httpport.Options
	gateway   *gateway
	router    *chi.Mux
	validator *validator.Validate
	metrics   func() *prometheus.Registry
}

func (d *router) SetRoutes(table *routes.Table) { d.gateway.SetRoutes(table) }

const gatewayPrefix = "/v1/gateway/"

func (*router) IsCheck(r *http.Request) bool {
	path := r.URL.Path
	return strings.HasPrefix(path, gatewayPrefix) || r.Method == http.MethodPost &&
		(path == "/v1/limits/check" || strings.HasPrefix(path, "/v1/policies/") && strings.HasSuffix(path, "/check"))
}

func (d *router) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A gateway forwards the end user's path, Host, Origin and Authorization,
	// so none of them may be judged here.
	if strings.HasPrefix(r.URL.Path, gatewayPrefix) {
		defer d.Node.Stats.Served(stats.Gateway, d.Node.Stats.Uptime())
		d.gateway.ServeHTTP(w, r)
		return
	}
	if r.Method == http.MethodHead {
		r = r.WithContext(r.Context())
		r.Method = http.MethodGet // net/http still drops the body
	}
	d.router.ServeHTTP(w, r)
}

func notFound(w http.ResponseWriter, _ *http.Request) {
	problem.New(problem.NotFound, "No route has this path.").Write(w)
}

func (d *router) methodNotAllowed(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if d.router.Match(chi.NewRouteContext(), method, cmp.Or(r.URL.RawPath, r.URL.Path)) {
			allowed = append(allowed, method)
		}
	}
	if len(allowed) == 0 {
		notFound(w, r) // chi gives up on a method it has never heard of before it looks at the path
		return
	}
	allow := strings.Join(allowed, ", ")
	w.Header().Set("Allow", allow)
	problem.New(problem.MethodNotAllowed, "This path takes "+allow+".").Write(w)
}

func (*session) GetHealth(context.Context, oapi.GetHealthRequestObject) (oapi.GetHealthResponseObject, error) {
	return oapi.GetHealth200JSONResponse{Status: "ok"}, nil
}

func (s *session) GetReadiness(context.Context, oapi.GetReadinessRequestObject) (oapi.GetReadinessResponseObject, error) {
	select {
	case <-s.Stopping:
		return nil, stopping()
	default:
		return oapi.GetReadiness200JSONResponse{Status: "ok"}, unready(s.Engine.Health())
	}
}

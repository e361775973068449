// Package rest serves the HTTP port: the routes of openapi.yaml, the console, and
// the checks that gateways call. It only translates; the rules are the engine's.
//
// It may import api, engine, gateway, config, listen, service, store, httpx, rules and base.
package rest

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

	"github.com/penstock-gateway/penstock/api"
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rest/console"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/metrics"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

// Options configure a [Handler]. Only Node and Engine are required.
type Options struct {
	Node   *node.Node     // holds the catalog and the usage history
	Engine *engine.Engine // opened on Node

	// Profiles serves everything under /debug/pprof/, which only an admin reaches.
	Profiles http.Handler

	// AnyHost lets a server without access keys answer to names other than
	// loopback's. A web page can then reach it by DNS rebinding.
	AnyHost bool

	// Stopping is closed when the server begins to stop. Parked waits then end
	// with 503, and so does the readiness check.
	Stopping <-chan struct{}

	Logger *slog.Logger // gets admin changes and failures; nil means slog.Default
}

// NewHandler returns the handler of the HTTP port.
func NewHandler(opts Options) *Handler {
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	d := &Handler{Options: opts, router: chi.NewRouter(), validator: newValidator(), preflights: gate.NewPreflights()}
	d.gateway = newGateway(gatewayOptions{
		Keys:        opts.Node.Catalog,
		Limiter:     func(namespace string) core.Limiter { return opts.Engine.Namespace(namespace) },
		Revocations: func(namespace string) core.Revocations { return opts.Engine.Namespace(namespace) },
		APIKeys:     func(namespace string) core.APIKeyVerifier { return opts.Engine.Namespace(namespace) },
		Logger:      opts.Logger,
	})
	d.metrics = sync.OnceValue(func() *prometheus.Registry { return metrics.New(opts.Node) })
	d.router.Get("/debug/pprof/*", d.serveProfile)
	d.router.NotFound(notFound)
	d.router.MethodNotAllowed(d.methodNotAllowed)
	for path, page := range console.Routes([]byte(api.OpenAPI)) {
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

// A Handler routes requests, and does what all operations have in common.
type Handler struct {
	Options
	gateway    *gateway
	preflights *gate.Preflights // those that middleware describes
	router     *chi.Mux
	validator  *validator.Validate
	metrics    func() *prometheus.Registry
}

// SetRoutes replaces the routes of the gateway checks, which let everything
// pass until it is called. Checks under way finish with the old ones.
func (d *Handler) SetRoutes(table *routes.Table) { d.gateway.SetRoutes(table) }

const gatewayPrefix = "/v1/gateway/"

func (d *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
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
	(&spooledWriter{ResponseWriter: w, request: withDots(r)}).serve(d.router)
}

func notFound(w http.ResponseWriter, _ *http.Request) {
	problem.New(problem.NotFound, "No route has this path.").Write(w)
}

func (d *Handler) methodNotAllowed(w http.ResponseWriter, r *http.Request) {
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
		return oapi.GetReadiness200JSONResponse(s.readiness()), unready(s.Engine.Health())
	}
}

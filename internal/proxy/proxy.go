// Package proxy puts the middleware around a reverse proxy, as the routes of a
// config file say, so that a service in any language gets it without code.
//
// It may import middleware, server, gateway, config, listen, service, httpx and base.
package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/listen/stall"
	"github.com/penstock-gateway/penstock/internal/server"
	"github.com/penstock-gateway/penstock/middleware"
)

// A Store is the embedded engine, or a client of a server.
type Store interface {
	core.Limiter
	core.Replays
	core.Questions
	core.Cache
	core.Revocations
	middleware.UsageReader
	core.APIKeyVerifier
}

// Options are what a [Proxy] needs besides its routes.
type Options struct {
	Store Store

	// Upstream is for the routes that name none, and for requests without a route.
	// It may be nil. Its path, if any, is put before each request's.
	Upstream *url.URL

	UpstreamTLS     *tls.Config   // nil trusts the system's authorities
	UpstreamTimeout time.Duration // for the start of an answer; zero means none
	RewriteHost     bool          // send the upstream's own name as Host, not the client's

	Logger *slog.Logger // nil discards
}

// A Proxy is the handler of "penstock proxy".
type Proxy struct {
	options Options
	handler http.Handler
	buffers bufferPool
	current atomic.Pointer[handlers]
	claims  atomic.Int64 // that have been forwarded, and not yet ended in the store

	preflights     *gate.Preflights
	longestTimeout atomic.Int64   // of any upstream so far
	failureLog     rate.Sometimes // of the upstreams

	monitor *monitor    // nil without a metrics port
	api     *server.API // nil without an HTTP port

	privateStore bool           // no other process has the store
	outOfReach   bool           // the store is the proxy's own, and has no API
	hintLog      rate.Sometimes // says how to give it one
}

// New returns a Proxy with no routes, which passes every request on.
func New(options Options) *Proxy {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	p := &Proxy{options: options, preflights: gate.NewPreflights()}
	p.failureLog.Interval, p.hintLog.Interval = time.Second, time.Minute
	p.handler = stall.Bodies(http.HandlerFunc(p.route), stall.Timeout)
	p.current.Store(&handlers{table: new(routes.Table), retire: func() {}})
	p.SetRoutes(&routes.Table{Config: new(config.Config)})
	return p
}

// SetRoutes replaces the routes. Requests under way finish on the old ones.
func (p *Proxy) SetRoutes(table *routes.Table) {
	if p.monitor != nil {
		p.monitor.expect(table.Config.Routes)
	}
	previous := p.current.Load()
	table.Inherit(previous.table)
	p.current.Swap(p.build(table, previous)).retire()
}

// Close stops asking resolvers, and closes the idle connections to the upstreams.
func (p *Proxy) Close() {
	h := p.current.Load()
	h.retire()
	for _, u := range h.upstreams {
		u.transport.CloseIdleConnections()
	}
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header()["Content-Type"] = nil // or net/http would guess one, and turn an upload into a page
	c, r := newClient(w, r, p.current.Load())
	if c.entry != nil {
		defer p.logAccess(c, r)
	}
	defer c.finish()
	p.handler.ServeHTTP(c, r)
}

// admit makes the headers of r what the upstream will get, or returns why r is refused.
func (c *client) admit(r *http.Request) *problem.Problem {
	refusal := c.handlers.guard.admit(r)
	c.requestID[0] = identify(r.Header)
	c.entry.note("request_id", c.requestID[0])
	c.entry.note("trace_id", joinTrace(r.Header, c.handlers.table.Config.Tracing))
	if strings.EqualFold(r.Method, http.MethodConnect) {
		return problem.New(problem.Malformed, "This proxy opens no tunnels.")
	}
	return refusal
}

// refuse answers a request before its route's middleware.
func (c *client) refuse(w http.ResponseWriter, refusal *problem.Problem) {
	c.entry.note("problem", string(refusal.Type))
	routes.Refuse(w, refusal)
}

func (p *Proxy) route(w http.ResponseWriter, r *http.Request) {
	c := w.(*client)
	h, request := c.handlers, routes.RequestOf(r)
	var m, also routes.Match
	refusal := c.admit(r)
	if refusal == nil {
		if announced, ok := h.table.Preflight(request, true); ok {
			c.entry.noteRoute(announced)
			routes.DropAnnounced(r.Header, nil)
			p.preflight(c, r, announced)
			return
		}
		if m, refusal = h.table.Route(request); refusal == nil {
			m, also, refusal = routeForm(h.table, r, m)
		}
	}
	c.entry.noteRoute(m)
	c.allow(h.table.CORS(m, request))
	if refusal != nil {
		c.refuse(w, refusal)
		return
	}
	routes.DropAnnounced(r.Header, m.Route)
	if m.Route == nil {
		h.unrouted.ServeHTTP(w, r)
		return
	}
	next := h.routes[m.Index]
	if also.Route == nil {
		c.enter(m, next, w, r)
		return
	}
	guarded := h.guards[also.Index](http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.enter(m, next, w, r.WithContext(middleware.WithIdentity(r.Context(), "", ""))) // each route finds its own
	}))
	r = r.WithContext(context.WithValue(r.Context(), formRouteKey{}, m.Route))
	c.enter(also, clientaddr.Resolver(h.table.Config.TrustedProxies).Trust(guarded), w, r)
}

// enter identifies a request as its route says, and passes it to next.
func (c *client) enter(m routes.Match, next http.Handler, w http.ResponseWriter, r *http.Request) {
	id, refusal := c.handlers.table.Identify(r.Context(), m, r.Header)
	if refusal != nil {
		c.refuse(w, refusal)
		return
	}
	c.entry.noteName("tenant", id.Tenant, &m.Route.Tenant)
	c.entry.noteName("caller", id.Caller, &m.Route.Caller)
	ctx := r.Context()
	if id.Tenant != "" || id.Caller != "" {
		ctx = middleware.WithIdentity(ctx, id.Tenant, id.Caller)
	}
	if id.Token != nil {
		ctx = context.WithValue(ctx, claimsKey{}, id.Claims())
	}
	if m.Route.Priority != "" {
		ctx = context.WithValue(ctx, priorityKey{}, m.Route.Priority)
	}
	if c.handlers.invalidate != nil && isWrite(r) {
		ctx = context.WithValue(ctx, writeRouteKey{}, m.Route)
	}
	if ctx != r.Context() {
		r = r.WithContext(ctx)
	}
	next.ServeHTTP(w, r)
}

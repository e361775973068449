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
}

// Options are what a [Proxy] needs besides its routes.
type Options struct {
	Store    Store
	Upstream *url.URL // its path, if any, is put before each request's

	UpstreamTLS     *tls.Config   // nil trusts the system's authorities
	UpstreamTimeout time.Duration // for the start of an answer; zero means none
	RewriteHost     bool          // send the upstream's own name as Host, not the client's

	Logger *slog.Logger // nil discards
}

// A Proxy is the handler of "penstock proxy".
type Proxy struct {
	options   Options
	handler   http.Handler
	transport *http.Transport
	buffers   bufferPool
	current   atomic.Pointer[handlers]
	claims    atomic.Int64 // that have been forwarded, and not yet ended in the store

	failureLog rate.Sometimes // of the upstream

	monitor *monitor    // nil without a metrics port
	api     *server.API // nil without an HTTP port

	privateStore bool           // no other process has the store
	outOfReach   bool           // the store is the proxy's own, and has no API
	hintLog      rate.Sometimes // says how to give it one
}

// New returns a Proxy with no routes, which passes every request on.
func New(options Options) *Proxy {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	p := &Proxy{options: options, transport: newTransport(options.UpstreamTLS, options.UpstreamTimeout)}
	p.failureLog.Interval, p.hintLog.Interval = time.Second, time.Minute
	p.handler = stall.Bodies(http.HandlerFunc(p.route), stall.Timeout)
	p.current.Store(&handlers{retire: func() {}})
	p.SetRoutes(&routes.Table{Config: new(config.Config)})
	return p
}

// SetRoutes replaces the routes. Requests under way finish on the old ones.
func (p *Proxy) SetRoutes(table *routes.Table) {
	p.current.Swap(p.build(table, p.current.Load())).retire()
}

// Close stops asking resolvers, and closes the idle connections to the upstream.
func (p *Proxy) Close() {
	p.current.Load().retire()
	p.transport.CloseIdleConnections()
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header()["Content-Type"] = nil // or net/http would guess one, and turn an upload into a page
	c, r := newClient(w, r)
	defer c.finish()
	p.handler.ServeHTTP(c, r)
}

func (p *Proxy) route(w http.ResponseWriter, r *http.Request) {
	h := p.current.Load()
	if strings.EqualFold(r.Method, http.MethodConnect) {
		problem.New(problem.Malformed, "This proxy opens no tunnels.").Write(w)
		return
	}
	if refusal := h.guard.admit(r); refusal != nil {
		refusal.Write(w)
		return
	}
	m, refusal := h.table.Route(routes.RequestOf(r))
	if refusal != nil {
		refusal.Write(w)
		return
	}
	if m.Route == nil {
		h.unrouted.ServeHTTP(w, r)
		return
	}
	id, refusal := h.table.Identify(r.Context(), m, r.Header)
	if refusal != nil {
		routes.Refuse(w, refusal)
		return
	}
	ctx := middleware.WithIdentity(r.Context(), id.Tenant, id.Caller)
	if id.Token != nil {
		ctx = context.WithValue(ctx, claimsKey{}, id.Claims())
	}
	if m.Route.Priority != "" {
		ctx = context.WithValue(ctx, priorityKey{}, m.Route.Priority)
	}
	defer uncork(r.Context(), w)
	h.routes[m.Index].ServeHTTP(w, r.WithContext(ctx))
}

// Package proxy puts the middleware around a reverse proxy, as the routes of a
// config file say, so that a service in any language gets it without code.
package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/routes"
	"github.com/penstock-gateway/penstock/middleware"
)

// A Store is the embedded engine, or a client of a server.
type Store interface {
	core.Limiter
	core.Replays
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
	transport *http.Transport
	buffers   bufferPool
	current   atomic.Pointer[handlers]
	monitor   *monitor     // nil without a metrics port
	loggedAt  atomic.Int64 // Unix seconds of the last logged failure of the upstream
}

// New returns a Proxy with no routes, which passes every request on.
func New(options Options) *Proxy {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	p := &Proxy{options: options, transport: newTransport(options.UpstreamTLS, options.UpstreamTimeout)}
	p.current.Store(new(handlers))
	p.SetRoutes(&routes.Table{Config: new(config.Config)})
	return p
}

// SetRoutes replaces the routes. Requests under way finish on the old ones.
func (p *Proxy) SetRoutes(table *routes.Table) {
	p.current.Store(p.build(table, p.current.Load()))
}

// Close closes the idle connections to the upstream.
func (p *Proxy) Close() { p.transport.CloseIdleConnections() }

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := p.current.Load()
	dropConnectionHeaders(r.Header)
	m, err := routes.Find(h.table.Config, r.Method, r.Host, r.RequestURI)
	if err != nil {
		routes.Unreadable().Write(w)
		return
	}
	if m.Route == nil {
		h.forward.ServeHTTP(w, r)
		return
	}
	id, refusal := h.table.Identify(r.Context(), m, r.Header)
	if refusal != nil {
		routes.Refuse(w, refusal)
		return
	}
	ctx := middleware.WithIdentity(r.Context(), id.Tenant, id.Caller)
	if m.Route.Revocation && id.Token != nil {
		ctx = context.WithValue(ctx, claimsKey{}, id.Claims())
	}
	if m.Route.Priority != "" {
		ctx = context.WithValue(ctx, priorityKey{}, m.Route.Priority)
	}
	defer uncork(r.Context(), w)
	h.routes[m.Index].ServeHTTP(w, r.WithContext(ctx))
}

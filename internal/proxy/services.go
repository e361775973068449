package proxy

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// An upstream is a service that requests can be sent to.
type upstream struct {
	config.Upstream
	transport *http.Transport
	forward   http.Handler
}

// upstreams returns those of a config by name, and that of the options under "".
// Each has new connections. Those of the previous config close once they are idle.
func (p *Proxy) upstreams(cfg *config.Config, guard headerGuard) map[string]*upstream {
	o, all := &p.options, map[string]*upstream{}
	add := func(settings config.Upstream) {
		if settings.Timeout == nil {
			settings.Timeout = &o.UpstreamTimeout
		}
		u := &upstream{Upstream: settings, transport: newTransport(settings.TLS, *settings.Timeout)}
		u.forward = p.forwarder(u, rewriter{u.URL, u.RewriteHost, guard}.rewrite)
		all[u.Name] = u
		p.longestTimeout.Store(max(p.longestTimeout.Load(), int64(*u.Timeout))) // configs are applied one at a time
	}
	if o.Upstream != nil {
		add(config.Upstream{URL: o.Upstream, TLS: o.UpstreamTLS, RewriteHost: o.RewriteHost})
	}
	for _, settings := range cfg.Upstreams {
		add(settings)
	}
	return all
}

// slowest returns the longest timeout that a request under way may have.
func (p *Proxy) slowest() time.Duration { return time.Duration(p.longestTimeout.Load()) }

// apart keeps what next stores for a route from the routes of other upstreams.
func (u *upstream) apart(route *config.Route, all []config.Route, next http.Handler) http.Handler {
	var service format.Service
	rival := func(other config.Route) bool {
		return other.Idempotency != nil && other.Upstream != route.Upstream && other.Host != route.Host
	}
	if route.Idempotency != nil && slices.ContainsFunc(all, rival) {
		service.Host = string(route.Host)
	}
	if u.Name != "" {
		service.Pages = fmt.Sprintf("%.8x", sha256.Sum256([]byte(u.Name+" "+u.URL.String())))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(format.WithService(r.Context(), service)))
	})
}

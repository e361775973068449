package proxy

import (
	"net/http"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/middleware"
)

// withAPIKey verifies a request's key, and tells the upstream whose it is.
func (p *Proxy) withAPIKey(route *config.Route) wrapper {
	rule := route.KeyRule()
	options := middleware.APIKeyOptions{Optional: rule.Optional, Scopes: rule.Scopes, Observer: p.observe, Logger: p.options.Logger}
	verify := middleware.APIKeyWith(p.options.Store, options)
	return func(next http.Handler) http.Handler {
		return verify(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if key, ok := middleware.VerifiedAPIKey(r.Context()); ok {
				routes.Announce(r.Header, key)
				entry := logEntryOf(r.Context())
				entry.note("tenant", key.Tenant)
				entry.note("caller", key.Caller)
				entry.note("api_key_id", key.ID)
			}
			next.ServeHTTP(w, r)
		}))
	}
}

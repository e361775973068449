package proxy

import (
	"cmp"
	"net/http"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/httpcache"
	"github.com/penstock-gateway/penstock/middleware"
)

// invalidator returns the wrapper for routes without a cache. It lets a write
// invalidate its URL if another route caches what a GET of that URL returns.
func (p *Proxy) invalidator(table *routes.Table) wrapper {
	cache := middleware.CacheWith(p.options.Store, middleware.CacheOptions{Observer: p.observe, Logger: p.options.Logger})
	return func(next http.Handler) http.Handler {
		invalidating := cache(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if isWrite(r) && cachesURL(table, r) {
				invalidating.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(w, r)
		})
	}
}

func cachesURL(table *routes.Table, r *http.Request) bool {
	get := &http.Request{
		Method: http.MethodGet, Host: r.Host, URL: r.URL, RequestURI: r.RequestURI, RemoteAddr: r.RemoteAddr,
		Header: http.Header{"X-Forwarded-Host": r.Header["X-Forwarded-Host"]},
	}
	m, refusal := table.Route(routes.RequestOf(get))
	return refusal == nil && m.Route != nil && m.Route.Cache != nil
}

// withCache wraps next in a cache. A request that is signed in without a name
// counts as from a caller, but can have no pages of its own. A read with a header
// such as Accept_Language bypasses the cache, since the upstream may take that
// for a credential or for one that its answer varies on.
func withCache(store Store, route *config.Route, options middleware.CacheOptions, guard headerGuard, next http.Handler) http.Handler {
	// A known caller passes this one by, and the answer leaves as private.
	bypass := middleware.CacheWith(store, middleware.CacheOptions{Identify: asCaller, Observer: options.Observer, Logger: options.Logger})(next)
	cache, nameless := middleware.CacheWith(store, options)(next), bypass
	if options.PerTenant {
		options.Identify = asCaller
		nameless = middleware.CacheWith(store, options)(next)
	}
	keyed := options.PerTenant && format.IsSecret(route.Tenant.Header) && route.Caller == config.Source{} // an API key names the tenant
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tenant, caller := middleware.Identity(r.Context())
		_, hasToken := claimsOf(r)
		switch {
		case isWrite(r):
			cache.ServeHTTP(w, r)
		case guard.hasAlias(r.Header):
			bypass.ServeHTTP(w, r)
		case caller == "" && (hasToken || keyed && tenant != ""):
			nameless.ServeHTTP(w, r)
		default:
			cache.ServeHTTP(w, r)
		}
	})
}

func asCaller(r *http.Request) (tenant, caller string) {
	tenant, caller = middleware.Identity(r.Context())
	return tenant, cmp.Or(caller, "(unnamed)")
}

func isWrite(r *http.Request) bool { return httpcache.Classify(r, false) == httpcache.Unsafe }

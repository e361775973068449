package proxy

import (
	"cmp"
	"net/http"

	"github.com/penstock-gateway/penstock/internal/gateway/routes"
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

// withCache wraps next in a cache, which two kinds of read pass by. One has a header
// such as Accept_Language, which the upstream may take for a credential or for
// one that its answer varies on. The other is from a signed-in user without a
// name, who can neither share pages nor have any of their own.
func withCache(store Store, options middleware.CacheOptions, guard headerGuard, next http.Handler) http.Handler {
	cache := middleware.CacheWith(store, options)(next)
	// A known caller passes this one by, and the answer leaves as private.
	bypass := middleware.CacheWith(store, middleware.CacheOptions{
		Identify: func(r *http.Request) (string, string) {
			tenant, caller := middleware.Identity(r.Context())
			return tenant, cmp.Or(caller, "(unnamed)")
		},
		Observer: options.Observer, Logger: options.Logger,
	})(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		tenant, caller := middleware.Identity(r.Context())
		_, signedIn := claimsOf(r)
		nameless := signedIn && caller == "" && (tenant == "" || !options.PerTenant)
		if (nameless || guard.hasAlias(r.Header)) && !isWrite(r) {
			bypass.ServeHTTP(w, r)
			return
		}
		cache.ServeHTTP(w, r)
	})
}

func isWrite(r *http.Request) bool { return httpcache.Classify(r, false) == httpcache.Unsafe }

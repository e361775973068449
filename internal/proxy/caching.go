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
// invalidate groups, and its URL if another route caches what a GET of that returns.
func (p *Proxy) invalidator(table *routes.Table) wrapper {
	cache := middleware.CacheWith(p.options.Store, middleware.CacheOptions{
		PerTenant: true, Identify: asWriter(table), Observer: p.observe, Logger: p.options.Logger,
	})
	return func(next http.Handler) http.Handler {
		cached, uncached := cache(httpcache.Upstream{Handler: next}), cache(httpcache.Upstream{Handler: next, Uncached: true})
		covered := cache(httpcache.Upstream{Handler: next, CoversErrors: true})
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !isWrite(r) {
				next.ServeHTTP(w, r)
				return
			}
			switch read := cachingRoute(table, r); {
			case read == nil:
				uncached.ServeHTTP(w, r)
			case read.Cache.StaleIfError > 0:
				covered.ServeHTTP(w, r)
			default:
				cached.ServeHTTP(w, r)
			}
		})
	}
}

// cachingRoute returns the route that caches a GET of the request's URL, or nil.
func cachingRoute(table *routes.Table, r *http.Request) *config.Route {
	get := routes.Request{
		Method: http.MethodGet, Host: r.Host, Target: r.RequestURI, Peer: r.RemoteAddr,
		Header: http.Header{"X-Forwarded-Host": r.Header["X-Forwarded-Host"]},
	}
	if m, refusal := table.Route(get); refusal == nil && m.Route != nil && m.Route.Cache != nil {
		return m.Route
	}
	return nil
}

type writeRouteKey struct{}

// asWriter gives a write its tenant, and so spares the pages of the others, only if
// the URL is cached for each tenant and both routes find the tenant in one place.
// It could otherwise miss the writer's own pages.
func asWriter(table *routes.Table) middleware.Identifier {
	return func(r *http.Request) (tenant, caller string) {
		if tenant, caller = middleware.Identity(r.Context()); tenant == "" || !isWrite(r) {
			return tenant, caller
		}
		read := cachingRoute(table, r)
		if read == nil || !read.Cache.PerTenant && !read.Cache.PerCaller {
			return "", caller
		}
		source := r.Context().Value(writeRouteKey{}).(*config.Route).Tenant // it has a route, as it has a tenant
		if source.Required = read.Tenant.Required; source != read.Tenant {
			return "", caller
		}
		return tenant, caller
	}
}

// withCache wraps next in a cache. A request that is signed in without a name
// counts as from a caller, but can have no pages of its own. A read with a header
// such as Accept_Language bypasses the cache, since the upstream may take that
// for a credential or for one that its answer varies on.
func withCache(store Store, route *config.Route, options middleware.CacheOptions, h *handlers, next http.Handler) http.Handler {
	next, options.Identify = httpcache.Upstream{Handler: next}, asWriter(h.table)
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
		case h.guard.hasAlias(r.Header):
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

func isWrite(r *http.Request) bool { return httpcache.IsUnsafe(r.Method) }

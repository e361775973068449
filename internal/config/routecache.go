package config

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

func cacheShape(o *settings.Cache) shape {
	return object(
		optional("ttl", duration(&o.TTL), "How long a response is fresh, unless it says so itself."),
		optional("stale_while_revalidate", duration(&o.StaleWhileRevalidate), "How long it is then served while it is refreshed."),
		optional("stale_if_error", duration(&o.StaleIfError), "How long it is then served if the upstream fails."),
		optional("jitter", share(&o.Jitter), "The most that is taken off a lifetime at random, such as 10% or 0.1."),
		optional("per_caller", boolean(&o.PerCaller), "Keep a copy for each caller. Without this or per_tenant, a known caller passes the cache by."),
		optional("per_tenant", boolean(&o.PerTenant), "Let the callers of a tenant share one copy."),
		optional("query", queryShape(&o.Query), "Which parameters are part of the key. The rest are left out of the request that fills an entry."),
		optional("vary", several(&o.Vary, text), "Request headers that are part of the key, beside those in a response's Vary."),
		optional("ignore_cookies", several(&o.IgnoreCookies, text), "Cookies that are no credentials, such as _ga*. They are left out of the request that fills an entry."),
		optional("allow_no_cache", boolean(&o.AllowNoCache), "Let a request's no-cache force a refresh."),
		optional("tags", several(&o.Tags, text), "Tags for every response, beside those of its Cache-Tag header."),
		optional("wait", positive(&o.Wait, duration), "How long a request waits for another's load. The default is 10s."),
		optional("lock", positive(&o.Lock, duration), "How long a loading proxy may be silent before another takes over. The default is 5s."),
		optional("load_timeout", positive(&o.LoadTimeout, duration), "The deadline of a load. The default is 1m."),
		optional("pass_ttl", positive(&o.PassTTL, duration), "How long to remember that a response cannot be cached. The default is 5s."),
		optional("max_response_size", positive(&o.MaxResponseSize, size), "The largest body to cache. The default, and the most, is 4MiB."),
		optional("timeout", positive(&o.Timeout, duration), "The deadline of each call to the store. The default is 1s."),
		optional("foreground_refresh", boolean(&o.ForegroundRefresh), "Let the request that finds a stale response wait for the new one."),
	).then(func(p place) { p.report(o.Validate()) })
}

func queryShape(q *format.QueryRule) shape {
	return object(
		optional("ignore", several(&q.Ignore, text), "Parameters to leave out, such as utm_*."),
		optional("only", several(&q.Only, text), "The parameters to keep, in place of ignore."),
		optional("sort", boolean(&q.Sort), "Order parameters by name."),
	).then(func(p place) {
		if p.has("only") && len(q.Only) == 0 {
			p.at("only").fail(`is empty; to leave out every parameter, write ignore: "*"`)
		}
	})
}

// checkCache reports a cache that does not fit the rest of its route.
func (r *Route) checkCache(p place) {
	hasCaller := r.Caller != Source{} || r.APIKey != ""
	switch {
	case !r.Takes(http.MethodGet):
		p.warn("has no effect, as the route does not match GET")
	case (hasCaller && r.Caller.Required || r.Token == TokenRequired || r.APIKey == TokenRequired) && !r.Cache.PerCaller && !r.Cache.PerTenant:
		p.warn("has no effect, as every request is from a known caller; add per_caller or per_tenant")
	}
	if r.Cache.PerCaller && !hasCaller {
		p.at("per_caller").fail("needs the route to have a caller")
	}
	if r.Cache.PerTenant && r.Tenant == (Source{}) && r.APIKey == "" {
		p.at("per_tenant").fail("needs the route to have a tenant")
	}
	if r.Cache.PerTenant && r.Tenant.Path != "" {
		p.at("per_tenant").warn("gives a tenant's pages to any caller who names it in the path; take the tenant from a claim or a verified header")
	}
	if r.Cache.PerTenant && !hasCaller && r.Token == "" && !format.IsSecret(r.Tenant.Header) {
		p.at("per_tenant").warn("shares no signed-in pages, as the route cannot tell who is signed in; give it a caller or a token")
	}
}

// varyByIdentityHeaders adds to each cache's key the headers from which other routes
// take a tenant or caller, since the service may read them on any route. Credentials
// have their own rule.
func (c *Config) varyByIdentityHeaders() {
	credentials, names := format.NewCredentials(c.CredentialHeaders), map[string]bool{}
	for _, route := range c.Routes {
		for _, name := range []string{route.Tenant.Header, route.Caller.Header} {
			if name != "" && !credentials.Include(name) {
				names[name] = true
			}
		}
	}
	sorted := sortedKeys(names)
	for _, route := range c.Routes {
		for _, name := range sorted {
			if o := route.Cache; o != nil && name != route.Tenant.Header && name != route.Caller.Header && !slices.Contains(o.Vary, name) {
				o.Vary = append(o.Vary, name)
			}
		}
	}
}

// share is a part of a whole, from 0 to 1.
func share(into *float64) shape {
	return scalar(into, "a share such as 10% or 0.1", func(s string) (float64, error) {
		number, percent := strings.CutSuffix(s, "%")
		value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if percent {
			value /= 100
		}
		if err == nil && value >= 0 && value <= 1 {
			return value, nil
		}
		return 0, errors.New("is not a share from 0 to 1, or from 0% to 100%")
	}, "number", "string")
}

package middleware

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// An Identifier says whose request this is. A tenant is a customer of the API,
// and a caller is a user or a key within it. Either may be empty.
//
// Both decide who shares allowances and stored answers, so they must come from
// something verified and never from what a client merely claims.
type Identifier func(*http.Request) (tenant, caller string)

type identityKey struct{}

type identity struct{ tenant, caller string }

// Identify calls who once for each request and passes the answer to all the
// middleware inside it. Mount it inside authentication.
func Identify(who Identifier) func(http.Handler) http.Handler {
	if who == nil {
		panic("middleware.Identify: the function is nil")
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			tenant, caller := who(r)
			next.ServeHTTP(w, r.WithContext(WithIdentity(r.Context(), tenant, caller)))
		})
	}
}

// WithIdentity does what [Identify] does, for authentication code that already
// derives a context.
func WithIdentity(ctx context.Context, tenant, caller string) context.Context {
	noteIdentity(ctx, tenant, caller)
	return context.WithValue(ctx, identityKey{}, identity{tenant, caller})
}

// Identity returns what [Identify] found, or empty strings.
func Identity(ctx context.Context) (tenant, caller string) {
	id, _ := valueOf(ctx, identityKey{}).(identity)
	return id.tenant, id.caller
}

// of asks who, or falls back on [Identify] where an option left it nil.
func (who Identifier) of(r *http.Request) (tenant, caller string) {
	if who == nil {
		return Identity(r.Context())
	}
	return who(r)
}

// A Source reads a tenant or a caller from a request.
type Source func(*http.Request) string

// By builds an Identifier from two sources, either of which may be nil.
func By(tenant, caller Source) Identifier {
	return func(r *http.Request) (t, c string) {
		if tenant != nil {
			t = tenant(r)
		}
		if caller != nil {
			c = caller(r)
		}
		return t, c
	}
}

// FromHeader reads a header that something in front has verified. Several
// lines are joined, so one that a client slipped in cannot name another tenant.
func FromHeader(name string) Source {
	mustConstruct("FromHeader", name, settings.CheckTokens("name", name))
	name = http.CanonicalHeaderKey(name)
	return func(r *http.Request) string { return strings.Join(r.Header[name], ", ") }
}

// FromPathValue reads a wildcard of the route's pattern. That is known only
// after routing, so mount the middleware on the route and not around the router.
func FromPathValue(name string) Source {
	return func(r *http.Request) string { return r.PathValue(name) }
}

// FromContext reads the context value under key, printed as by [fmt.Sprint].
func FromContext(key any) Source {
	return func(r *http.Request) string {
		switch value := r.Context().Value(key).(type) {
		case nil:
			return ""
		case string:
			return value
		default:
			return fmt.Sprint(value)
		}
	}
}

// FromAddress reads the client's IPv4 address or IPv6 /64, believing
// X-Forwarded-For only from the trusted proxies. It suits limits. Strangers
// share addresses and clients change them, so do not scope replays by it.
func FromAddress(trusted ...netip.Prefix) Source {
	mustConstruct("FromAddress", trusted, settings.CheckPrefixes(trusted))
	return clientaddr.Resolver(slices.Clone(trusted)).Client
}

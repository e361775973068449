package routes

import (
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// The headers that tell the service whose API key was verified.
const (
	TenantHeader = "Penstock-Tenant"
	CallerHeader = "Penstock-Caller"
)

// Announce puts the tenant and caller of a verified key in h.
func Announce(h http.Header, key core.APIKey) {
	h[TenantHeader], h[CallerHeader] = []string{key.Tenant}, []string{key.Caller}
}

// DropAnnounced removes from h what only [Announce] may say, unless the route,
// which may be nil, takes its own tenant or caller from there.
func DropAnnounced(h http.Header, route *config.Route) {
	for _, name := range [...]string{TenantHeader, CallerHeader} {
		if route == nil || route.Tenant.Header != name && route.Caller.Header != name {
			delete(h, name)
		}
	}
}

// RefuseLookalikes refuses a header that the service may take for an announced
// one, and that a gateway therefore neither replaces nor removes.
func RefuseLookalikes(h http.Header) *problem.Problem {
	const dash = len("Penstock") // some servers read any punctuation as one
	for name := range h {
		if len(name) != len(TenantHeader) || name[dash] == '-' {
			continue
		}
		if meant := name[:dash] + "-" + name[dash+1:]; strings.EqualFold(meant, TenantHeader) || strings.EqualFold(meant, CallerHeader) {
			return problem.New(problem.Malformed, "The header "+name+" could be taken for "+http.CanonicalHeaderKey(meant)+".")
		}
	}
	return nil
}

// verifiesAsMuch reports whether route a lets no request pass for which b wants another key.
func verifiesAsMuch(a, b *config.Route) bool {
	return b.APIKey == "" || slices.Contains([]config.TokenRule{b.APIKey, config.TokenRequired}, a.APIKey) && gate.MissingScope(a.Scopes, b.Scopes) == ""
}

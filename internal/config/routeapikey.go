package config

import (
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
)

// KeyRule returns what the route asks of an API key. It must read one.
func (r *Route) KeyRule() gate.APIKeyRule {
	return gate.APIKeyRule{Optional: r.APIKey == TokenOptional, Scopes: r.Scopes}
}

// checkAPIKey lets nothing else say who a request is from. Beside an optional key,
// a request without one could otherwise name itself a paying tenant.
func (r *Route) checkAPIKey(p place) {
	if r.APIKey == "" && p.has("scopes") {
		r.APIKey = TokenRequired
	}
	if r.APIKey == "" {
		return
	}
	p.report(core.ValidateScopes(r.Scopes))
	for _, field := range []string{"tenant", "caller", "token"} {
		if p.has(field) {
			p.at(field).fail("cannot stand beside api_key, since the key says who the tenant and caller are")
		}
	}
	if r.Revocation {
		p.at("revocation").fail("is for JWTs; a revoked API key is refused without it")
	}
}

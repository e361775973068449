package config

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"

	"github.com/penstock-gateway/penstock/internal/config/match"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// A Route says what applies to the requests that it matches.
type Route struct {
	Line    int // where it starts in the file
	Path    match.Path
	Host    match.Host
	Methods []string // empty for any; has HEAD if it has GET

	Upstream string // empty for that of --upstream
	CORS     *CORS  // nil to leave that to the service

	Tenant, Caller Source
	Token          TokenRule // empty if the route reads no token
	Revocation     bool      // whether to refuse a token that is revoked
	APIKey         TokenRule // empty if the route reads no API key
	Scopes         []string  // that the key must have
	Priority       Priority  // empty to go by the method

	Usage []string // the policies whose usage the proxy shows, in place of forwarding

	// Each is nil if the route does not do that job.
	Limits      []Limit // charged all or none
	Idempotency *settings.Idempotency
	Cache       *settings.Cache
}

// TokenRule says what becomes of a request without a JWT or API key. One with a
// bad one is refused under either rule.
type TokenRule string

// The rules for a missing token.
const (
	TokenRequired TokenRule = "required"
	TokenOptional TokenRule = "optional"
)

// A Source says where a tenant or caller is found. At most one of its texts is
// set; the zero value finds none.
type Source struct {
	Header string
	Claim  string
	Path   string // the name of a {placeholder}
	Value  string

	Hash     bool // use a digest of what is found, because that is a secret
	Required bool // refuse a request that has none
}

// String says where the source looks, as in "header X-Tenant-Id".
func (s Source) String() string {
	switch {
	case s.Header != "":
		return "header " + s.Header
	case s.Claim != "":
		return "claim " + s.Claim
	case s.Path != "":
		return "path segment {" + s.Path + "}"
	}
	return "value in the route"
}

func routeShape(r *Route) shape {
	return object(
		required("path", scalar(&r.Path, "a path", match.ParsePath), "Such as /orders/*. A {name} or * stands for one segment, and a final * for any number."),
		optional("host", scalar(&r.Host, "a host name", match.ParseHost), "Such as api.example.com or *.example.com. The default is any."),
		optional("methods", several(&r.Methods, method), "GET includes HEAD. The default is any."),
		optional("upstream", text(&r.Upstream), "The name of the service in upstreams. The default is that of --upstream."),
		optional("cors", switchable(&r.CORS, corsShape), "Which web pages may call, in place of the file's cors, or false to leave that to the service."),
		optional("tenant", sourceShape(&r.Tenant), "Where the tenant is found."),
		optional("caller", sourceShape(&r.Caller), "Where the caller is found."),
		optional("token", choice(&r.Token, TokenRequired, TokenOptional), "Whether a request needs a JWT. The default is required if a claim or revocation is used."),
		optional("revocation", boolean(&r.Revocation), "Refuse a revoked JWT, and every JWT while the store is unavailable."),
		optional("api_key", choice(&r.APIKey, TokenRequired, TokenOptional), "Whether a request needs a customer's API key, which then gives the tenant and caller."),
		optional("scopes", several(&r.Scopes, text), "The scopes that the API key must all have. With them, api_key is required by default."),
		optional("priority", choice(&r.Priority, Low, Normal, High, Critical), "For shed and reserve. The default is normal for reads and high for writes."),
		optional("limit", routeLimitsShape(&r.Limits), "The limits to charge, the name of a policy, or a list of those to charge all or none."),
		optional("usage", several(&r.Usage, text), "Answer with the tenant's own usage of these policies, in place of forwarding. Only the proxy does this."),
		optional("idempotency", switchable(&r.Idempotency, idempotencyShape), "Replay requests that repeat an Idempotency-Key. Only the proxy does this."),
		optional("cache", switchable(&r.Cache, cacheShape), "Cache responses. Only the proxy does this."),
	).then(r.finish)
}

func sourceShape(s *Source) shape {
	return object(
		optional("header", headerName(&s.Header), "A header that something in front has verified."),
		optional("claim", text(&s.Claim), "A claim of the verified JWT. Dots lead into nested objects."),
		optional("path", text(&s.Path), "The name of a {placeholder} in the path."),
		optional("value", text(&s.Value), "This text, for every request."),
		optional("hash", boolean(&s.Hash), "Use the SHA-256 of what is found, in hex, so that a secret is not stored."),
		optional("required", boolean(&s.Required), "Refuse a request that has none."),
	).then(exactlyOne("header", "claim", "path", "value")).then(func(p place) {
		// Hashing unasked would rename the tenant, and hide its records from a retry.
		if format.IsSecret(s.Header) && !p.has("hash") {
			p.fail("would store and show the secret in %s; add hash: true, or hash: false to keep the records and quotas stored under it", s.Header)
		}
	})
}

// finish fills in what follows from the route as a whole.
func (r *Route) finish(p place) {
	r.Line = p.line
	if p.has("methods") && len(r.Methods) == 0 {
		p.at("methods").fail("is empty; leave it out to match every method")
	}
	if slices.Contains(r.Methods, http.MethodGet) && !slices.Contains(r.Methods, http.MethodHead) {
		r.Methods = append(r.Methods, http.MethodHead)
	}
	r.checkAPIKey(p)
	r.checkSource(p.at("tenant"), r.Tenant)
	r.checkSource(p.at("caller"), r.Caller)
	if r.Revocation && r.Token == "" {
		r.Token = TokenRequired
	}
	if err := settings.CheckPolicies(r.Usage); err != nil && p.has("usage") {
		p.at("usage").fail("%v", err)
	}
	r.nameLimits(p)
	if r.Cache != nil {
		r.checkCache(p.at("cache"))
	}
	if r.Idempotency != nil && r.Idempotency.Methods == nil && !slices.ContainsFunc(r.Idempotency.ActsOn(), r.Takes) {
		p.at("idempotency").warn("has no effect, as the route matches none of POST, PUT, PATCH and DELETE")
	}
	if reserved, ok := r.Reserved(); ok && reserved.CoversInAnyCase(r.Path) {
		p.at("idempotency").at("resolve").fail("would keep clients from the route itself; give the resolver a path of its own")
	}
}

func (r *Route) checkSource(p place, s Source) {
	if s.Path != "" && r.Path.Index(s.Path) < 0 {
		p.at("path").fail("the route's path has no {%s}", s.Path)
	}
	if s.Claim != "" && r.Token == "" {
		r.Token = TokenRequired
	}
}

// counterName names inline limits by what their route matches, so that their
// usage outlives a reload that moves the route or changes the figures.
func (r *Route) counterName() string {
	sum := sha256.Sum256(fmt.Append(nil, r.Host, r.Path, slices.Sorted(slices.Values(r.Methods))))
	return fmt.Sprintf("route-%x", sum[:6])
}

// Takes reports whether the route is for requests with this method.
func (r *Route) Takes(method string) bool {
	return len(r.Methods) == 0 || slices.Contains(r.Methods, method)
}

// covers reports whether r matches every request that other does.
func (r *Route) covers(other *Route) bool {
	refuses := func(method string) bool { return !r.Takes(method) }
	methods := len(r.Methods) == 0 || len(other.Methods) > 0 && !slices.ContainsFunc(other.Methods, refuses)
	return methods && r.Host.Matches(string(other.Host)) && r.Path.Covers(other.Path)
}

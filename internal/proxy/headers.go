package proxy

import (
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

const attemptHeader = "Idempotency-Attempt"

// forwardedHeaders are those by which proxies commonly tell a service who the
// client is and which URL it asked for.
var forwardedHeaders = []string{
	"Forwarded", "Forwarded-For", "X-Forwarded", "X-Forwarded-For", "X-Original-Forwarded-For",
	"X-Real-Ip", "X-Client-Ip", "Client-Ip", "True-Client-Ip", "X-Cluster-Client-Ip",
	"Cf-Connecting-Ip", "Fastly-Client-Ip", "Fly-Client-Ip", "X-Envoy-External-Address",
	"X-Forwarded-Host", "X-Forwarded-Server", "X-Forwarded-Port", "X-Original-Host",
	"X-Forwarded-Proto", "X-Forwarded-Protocol", "X-Forwarded-Scheme", "X-Forwarded-Ssl", "X-Url-Scheme", "Front-End-Https",
	"X-Forwarded-Prefix", "X-Forwarded-Path", "X-Forwarded-Uri", "X-Forwarded-Method",
	"X-Original-Url", "X-Original-Uri", "X-Rewrite-Url",
}

// A headerGuard makes a request's headers what the upstream will get. That comes
// before the middleware, so that both go by the same tenant, key and site.
type headerGuard struct {
	trusted  clientaddr.Resolver
	reserved map[string]reservedHeader // by foldName
}

// A reservedHeader is one that decides how a request is treated.
type reservedHeader struct {
	name      string
	forwarded bool // only a trusted proxy may send it
}

func newHeaderGuard(cfg *config.Config) headerGuard {
	g := headerGuard{cfg.TrustedProxies, map[string]reservedHeader{}}
	for _, name := range append([]string{attemptHeader}, forwardedHeaders...) {
		g.reserved[name] = reservedHeader{name, true}
	}
	identifying := append([]string{"Idempotency-Key", "Authorization", routes.TenantHeader, routes.CallerHeader}, cfg.CredentialHeaders...) // which has the token's
	for _, route := range cfg.Routes {
		identifying = append(identifying, route.Tenant.Header, route.Caller.Header)
		if route.APIKey != "" {
			identifying = append(identifying, "X-Api-Key")
		}
		if route.Idempotency != nil {
			identifying = append(identifying, route.Idempotency.KeyHeader)
		}
	}
	for _, name := range identifying {
		if name = http.CanonicalHeaderKey(name); name != "" {
			g.reserved[foldName(name)] = reservedHeader{name: name}
		}
	}
	return g
}

// foldName returns the name that a header may pass for. CGI, PHP, WSGI and Rack
// read X_Tenant as X-Tenant, and some do so with other punctuation too.
func foldName(canonical string) string {
	for i := range len(canonical) {
		if c := rune(canonical[i]); foldRune(c) != c {
			return http.CanonicalHeaderKey(strings.Map(foldRune, canonical))
		}
	}
	return canonical
}

func foldRune(c rune) rune {
	if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' {
		return c
	}
	return '-'
}

// hasAlias reports whether the upstream may take one of the headers for another.
// A reserved name has no rival once the guard has let the request in.
func (g headerGuard) hasAlias(h http.Header) bool {
	for name := range h {
		if folded := foldName(name); folded != name && g.reserved[folded].name != name {
			return true
		}
	}
	return false
}

// admit edits the headers of r, or returns why r is refused.
func (g headerGuard) admit(r *http.Request) *problem.Problem {
	addr, trusted := g.peer(r.RemoteAddr)
	g.dropHopByHop(r)
	delete(r.Header, attemptHeader)
	for name := range r.Header {
		switch reserved, ok := g.reserved[foldName(name)]; {
		case reserved.forwarded && (!trusted || name != reserved.name):
			delete(r.Header, name)
		case ok && name != reserved.name:
			return problem.New(problem.Malformed, "The header "+name+" could be taken for "+reserved.name+". Send it under that name.")
		}
	}
	addForwarded(r, addr)
	return nil
}

// peer returns the IP address in a request's RemoteAddr, if it has one, and whether it is trusted.
func (g headerGuard) peer(remoteAddr string) (addr string, trusted bool) {
	host, port, ok := strings.Cut(remoteAddr, ":")
	if ok && len(g.trusted) == 0 && !strings.Contains(port, ":") {
		return host, false // IPv4 needs no parsing
	}
	peer, trusted := g.trusted.Peer(remoteAddr)
	if !peer.IsValid() {
		return "", trusted
	}
	return peer.String(), trusted
}

// dropHopByHop removes the headers that Connection names, except reserved ones:
// a client must not strip the tenant or address that a gateway has added.
//
// The only upgrade that it leaves on offer is to a WebSocket. Another protocol,
// such as h2c or TLS, may carry further requests, which no route would see.
func (g headerGuard) dropHopByHop(r *http.Request) {
	h := r.Header
	websocket := r.Method == http.MethodGet && r.ProtoAtLeast(1, 1) &&
		httpguts.HeaderValuesContainsToken(h["Connection"], "Upgrade") && httpguts.HeaderValuesContainsToken(h["Upgrade"], "websocket")
	for _, line := range h["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			name = http.CanonicalHeaderKey(strings.TrimSpace(name))
			if _, reserved := g.reserved[foldName(name)]; !reserved && name != "Te" {
				delete(h, name)
			}
		}
	}
	delete(h, "Connection")
	delete(h, "Upgrade")
	delete(h, "Http2-Settings")
	if websocket {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, []string{"websocket"}
	}
}

// addForwarded adds this hop to what a trusted proxy has said, if one has.
func addForwarded(r *http.Request, peer string) {
	h, values := r.Header, []string{r.Host, "http", peer} // one allocation for the three lines
	if r.TLS != nil {
		values[1] = "https"
	}
	if h["X-Forwarded-Host"] == nil {
		h["X-Forwarded-Host"] = values[0:1:1]
	}
	if h["X-Forwarded-Proto"] == nil {
		h["X-Forwarded-Proto"] = values[1:2:2]
	}
	if peer != "" {
		if earlier := h["X-Forwarded-For"]; len(earlier) > 0 {
			values[2] = strings.Join(earlier, ", ") + ", " + peer
		}
		h["X-Forwarded-For"] = values[2:]
	}
}

// allowsTrailer reports whether a request's trailer is passed on. Some servers
// merge trailers into the headers, when the routes have long been applied.
func (g headerGuard) allowsTrailer(name string) bool {
	_, reserved := g.reserved[foldName(name)]
	return !reserved && httpguts.ValidTrailerHeader(name)
}

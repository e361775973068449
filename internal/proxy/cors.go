package proxy

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/httpx/clientaddr"
)

// preflight answers a CORS preflight from the route's cors, or else has the
// upstream answer it. No middleware sees it.
func (p *Proxy) preflight(c *client, r *http.Request, m routes.Match) {
	h, outcome := c.handlers, "forwarded"
	switch cors := h.table.CORS(m, routes.RequestOf(r)); {
	case cors != nil:
		if outcome = "allowed"; !routes.Allows(cors) {
			outcome = "refused"
		}
		maps.Copy(c.Header(), cors)
		c.WriteHeader(http.StatusNoContent)
	case m.Route == nil:
		h.unrouted.ServeHTTP(c, r)
	case !p.preflights.Serve(c, r, clientaddr.Resolver(h.table.Config.TrustedProxies).Client(r), h.upstreams[m.Route.Upstream].forward):
		outcome = "refused"
	}
	c.entry.note("preflight", outcome)
}

// allow gives the answer the route's CORS headers, if it has any. The cache sees
// them, and so shares a page among origins.
func (c *client) allow(cors http.Header) {
	c.cors = cors
	maps.Copy(c.Header(), cors)
}

// imposeCORS overrules what the upstream or a stored answer says of CORS. A browser
// refuses two Access-Control-Allow-Origin lines, and the upstream's may be wider.
func imposeCORS(h, cors http.Header) {
	isList := func(name string) bool { return name == "Vary" || name == "Access-Control-Expose-Headers" }
	maps.DeleteFunc(h, func(name string, _ []string) bool { return strings.HasPrefix(name, "Access-Control-") && !isList(name) })
	for name, lines := range cors {
		if !slices.Contains(h[name], lines[0]) {
			h[name] = slices.Concat(h[name], lines)
		}
	}
}

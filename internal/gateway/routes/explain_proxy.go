package routes

import (
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/config"
)

// upstream says where a request goes, if the file leaves a choice.
func (e explanation) upstream(route *config.Route) {
	i := slices.IndexFunc(e.cfg.Upstreams, func(u config.Upstream) bool { return route != nil && u.Name == route.Upstream })
	switch {
	case len(e.cfg.Upstreams) == 0:
	case i < 0:
		e.row("Upstream", "that of --upstream%s (proxy only)", when(route == nil, ", or a 404 without it"))
	default:
		u, timeout := e.cfg.Upstreams[i], ""
		if u.Timeout != nil {
			timeout = span("timeout", *u.Timeout) + when(*u.Timeout == 0, ", no timeout")
		}
		e.row("Upstream", "%s at %s%s%s%s (proxy only)", u.Name, u.URL, timeout,
			when(u.TLS != nil, ", with its own authority"), when(u.RewriteHost, ", with its name as Host"))
	}
}

// cors takes the route's section, and the headers that it gives the request.
func (e explanation) cors(c *config.CORS, answer http.Header, origin string) {
	if c == nil {
		return
	}
	e.row("CORS", "for %s%s", strings.Join(c.Origins, ", "), when(c.Credentials, ", with credentials"))
	if origin != "" {
		e.row("", "this request from %q is %sallowed", origin, when(!Allows(answer), "not "))
	}
}

func (e explanation) preflight(c *config.CORS) {
	who := "the proxy answers it"
	if c == nil {
		who = "the service answers it"
	}
	e.row("Preflight", "%s; it needs no token and spends no quota", who)
}

// records says what the file sets for traces and the access log.
func (e explanation) records() {
	switch t := e.cfg.Tracing; {
	case t.Off:
		e.row("Tracing", "a trace is passed on, but none is started (proxy only)")
	case t.Unsampled > 0:
		e.row("Tracing", "%.4g%% of the traces that the proxy starts are sampled", 100*(1-t.Unsampled))
	}
	if e.cfg.AccessLog {
		e.row("Access log", "on (proxy only)")
	}
}

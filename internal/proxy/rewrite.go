package proxy

import (
	"cmp"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/config/match"
	"github.com/penstock-gateway/penstock/middleware"
)

// A rewriter makes the upstream's request from one that its guard has admitted.
type rewriter struct {
	upstream *url.URL
	ownHost  bool
	guard    headerGuard
}

func (rw rewriter) rewrite(r *httputil.ProxyRequest) {
	if rw.ownHost {
		r.Out.Host = ""
	}
	r.Out.URL = rw.target(r.In, cmp.Or(r.Out.Host, rw.upstream.Host))
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := r.In.Header[name]; values != nil { // ReverseProxy has dropped them
			r.Out.Header[name] = values
		}
	}
	if attempt := middleware.Attempt(r.In.Context()); attempt > 0 {
		r.Out.Header.Set(attemptHeader, strconv.Itoa(attempt))
	}
	// Under its canonical name, a Transport sends only the first, and no empty one.
	if agents := r.In.Header["User-Agent"]; len(agents) > 1 || len(agents) == 1 && agents[0] == "" {
		r.Out.Header["User-Agent"], r.Out.Header["user-agent"] = nil, agents
	}
	if r.Out.Body != nil {
		exchangeOf(r.In).sendBody(r.Out, rw.guard.allowsTrailer)
	}
}

// target returns the upstream's URL with the path and query as they were sent,
// since a signature may cover their very bytes.
func (rw rewriter) target(in *http.Request, host string) *url.URL {
	u := &url.URL{
		Scheme:     rw.upstream.Scheme,
		Host:       rw.upstream.Host,
		Path:       strings.TrimSuffix(rw.upstream.Path, "/") + in.URL.Path,
		RawPath:    strings.TrimSuffix(rw.upstream.EscapedPath(), "/") + match.RawPath(in.RequestURI),
		RawQuery:   in.URL.RawQuery,
		ForceQuery: in.URL.ForceQuery,
	}
	// A path with bytes that should have been escaped is written anew unless it
	// is opaque, and an opaque one that starts with // would be read as a host.
	if u.EscapedPath() != u.RawPath {
		if u.Opaque = u.RawPath; strings.HasPrefix(u.RawPath, "//") {
			u.Opaque = "//" + host + u.RawPath
		}
	}
	return u
}

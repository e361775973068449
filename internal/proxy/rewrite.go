package proxy

import (
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/routes/match"
	"github.com/penstock-gateway/penstock/middleware"
)

const attemptHeader = "Idempotency-Attempt"

// A rewriter makes the upstream's request from the client's.
type rewriter struct {
	upstream *url.URL
	ownHost  bool
	trusted  []netip.Prefix
}

func (rw rewriter) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL = rw.target(r.In)
	if rw.ownHost {
		r.Out.Host = ""
	}
	rw.setForwarded(r)

	// Only the proxy may say which attempt this is. CGI and WSGI servers take an
	// underscore in a name for a dash.
	r.Out.Header.Del(attemptHeader)
	r.Out.Header.Del("Idempotency_Attempt")
	if attempt := middleware.Attempt(r.In.Context()); attempt > 0 {
		r.Out.Header.Set(attemptHeader, strconv.Itoa(attempt))
	}
}

// target returns the upstream's URL with the path and query as they were sent,
// since a signature may cover their very bytes.
func (rw rewriter) target(in *http.Request) *url.URL {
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
			u.Opaque = "//" + in.Host + u.RawPath
		}
	}
	return u
}

// setForwarded extends what a trusted proxy said about the client, and replaces
// what anyone else did.
func (rw rewriter) setForwarded(r *httputil.ProxyRequest) {
	keep := func(names ...string) {
		for _, name := range names {
			if values := r.In.Header[name]; values != nil {
				r.Out.Header[name] = values
			}
		}
	}
	peer, _ := netip.ParseAddrPort(r.In.RemoteAddr) // no prefix contains the zero address
	addr := peer.Addr().Unmap().WithZone("")
	if !slices.ContainsFunc(rw.trusted, func(p netip.Prefix) bool { return p.Contains(addr) }) {
		r.SetXForwarded()
		return
	}
	keep("X-Forwarded-For")
	r.SetXForwarded()
	keep("X-Forwarded-Host", "X-Forwarded-Proto", "Forwarded")
}

// dropConnectionHeaders removes the headers that Connection names. ReverseProxy
// would do so later, when the middleware had already gone by them: a client could
// then have an answer that was made without a header cached as if made with it.
func dropConnectionHeaders(h http.Header) {
	for _, line := range h["Connection"] {
		for name := range strings.SplitSeq(line, ",") {
			if name = strings.TrimSpace(name); !strings.EqualFold(name, "Upgrade") && !strings.EqualFold(name, "TE") {
				h.Del(name)
			}
		}
	}
}

package httpcache

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// Use is the way in which a request uses the cache.
type Use int

// The uses.
const (
	Normal   Use = iota // read it, and fill it on a miss
	ReadOnly            // read it, but go to the origin alone on a miss
	Reload              // replace what it has
	Bypass              // leave it alone
	Unsafe              // go to the origin, then invalidate the URL
)

// IsUnsafe reports whether a request with this method may change something.
func IsUnsafe(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodConnect, "QUERY":
		return false
	}
	return true
}

// Classify says how r uses the cache. Its Cache-Control counts only if obey is set.
func Classify(r *http.Request, obey bool) Use {
	h := r.Header
	switch {
	case IsUnsafe(r.Method):
		return Unsafe
	case r.Method != http.MethodGet && r.Method != http.MethodHead, upgrades(h), isEventStream(first(h, "Accept")):
		return Bypass
	case r.ContentLength != 0: // -1 is a body of unknown length, which HTTP/2 sends without chunks
		return Bypass // the answer may depend on the body, which the key does not cover
	case first(h, "If-Match") != "", first(h, "If-Unmodified-Since") != "":
		return Bypass // only the origin can judge these (RFC 9111, section 4.3.2)
	}
	if obey {
		switch c := parseControl(h["Cache-Control"]); {
		case c.has("no-store"):
			return Bypass
		case c.has("no-cache"), c.duration("max-age", 1) == 0, len(c) == 0 && first(h, "Pragma") == "no-cache":
			return Reload
		}
	}
	if first(h, "Range") != "" {
		return ReadOnly
	}
	return Normal
}

// upgrades ignores h2c, which some clients offer with every plain request.
func upgrades(h http.Header) bool {
	protocol := first(h, "Upgrade")
	return protocol != "" && protocol != "h2c"
}

// RedirectsToItself reports whether a response sends its client to the same
// page, as one from http to https does. If something in front hides the scheme,
// it would be an endless loop once stored.
func RedirectsToItself(page format.Page, rules *format.KeyRules, request http.Header, status int, h http.Header) bool {
	return status/100 == 3 && slices.ContainsFunc(page.Aliases(request), func(alias format.Page) bool {
		other, ok := resolve(alias, first(h, "Location"))
		return ok && rules.Page(other) == alias
	})
}

// resolve returns the page that a reference on page leads to.
func resolve(page format.Page, reference string) (format.Page, bool) {
	u, err := url.Parse("http://" + page.Host + page.Target)
	if err == nil {
		u, err = u.Parse(reference)
	}
	if err != nil || reference == "" {
		return format.Page{}, false
	}
	return format.NewPage(u.Host, u.RequestURI()), true
}

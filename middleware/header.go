package middleware

import (
	"net/http"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// ownHeaders returns what a handler may have stored of all, the headers of its
// answer: the lines that outer middleware had not put there before it ran.
func ownHeaders(outer, all http.Header) http.Header {
	own := make(http.Header, len(all))
	for name, values := range all {
		if n := len(outer[name]); n <= len(values) && slices.Equal(values[:n], outer[name]) {
			values = values[n:]
		}
		if len(values) > 0 && !strings.HasPrefix(name, http.TrailerPrefix) {
			own[name] = slices.Clip(values)
		}
	}
	format.StripUnstored(own)
	return own
}

// mergeHeaders puts stored headers among those that outer middleware set for
// this request. A stored header replaces its namesake, as it did when the
// handler set it, unless it is a list that several layers add to. The values are
// copied, since other requests may be using them.
func mergeHeaders(dst, stored http.Header) {
	copies := make([]string, 0, len(stored))
	for name, values := range stored {
		if len(dst[name]) == 0 || !isSharedList(name) {
			copies = append(copies, values...)
			dst[name] = slices.Clip(copies[len(copies)-len(values):])
			continue
		}
		for _, value := range values {
			if !slices.Contains(dst[name], value) {
				dst[name] = append(dst[name], value)
			}
		}
	}
}

func isSharedList(name string) bool {
	switch name {
	case "Vary", "Link", "Via", "Server-Timing", "Cache-Status", "Access-Control-Expose-Headers",
		"Content-Security-Policy", "Ratelimit", "Ratelimit-Policy":
		return true
	}
	return false
}

// trailersOf returns the trailers in final, a handler's header map when it has
// returned: those that sent declared, and those under [http.TrailerPrefix].
func trailersOf(sent, final http.Header) http.Header {
	var trailers http.Header
	add := func(name string, values []string) {
		if len(values) == 0 {
			return
		}
		if trailers == nil {
			trailers = make(http.Header)
		}
		trailers[name] = values
	}
	for _, line := range sent["Trailer"] {
		for name := range strings.SplitSeq(line, ",") {
			name = http.CanonicalHeaderKey(strings.TrimSpace(name))
			add(name, final[name])
		}
	}
	for name, values := range final {
		if name, ok := strings.CutPrefix(name, http.TrailerPrefix); ok {
			add(http.CanonicalHeaderKey(name), values)
		}
	}
	return trailers
}

// setTrailers makes h send the trailers. Call it before the header is written,
// so that the server picks a framing that can carry them.
func setTrailers(h, trailers http.Header) {
	for name, values := range trailers {
		h[http.TrailerPrefix+name] = slices.Clone(values)
	}
}

func bodyAllowed(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}

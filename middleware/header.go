package middleware

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// replaceHeaders makes dst hold exactly what src holds. They must be different maps.
func replaceHeaders(dst, src http.Header) {
	clear(dst)
	maps.Copy(dst, src)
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

// declaredLength returns the Content-Length of h, or -1 if it has no valid one.
func declaredLength(h http.Header) int64 {
	if length := h["Content-Length"]; len(length) > 0 {
		if n, err := strconv.ParseUint(length[0], 10, 63); err == nil {
			return int64(n)
		}
	}
	return -1
}

// isInterim reports whether another status will follow this one.
func isInterim(status int) bool {
	return status < http.StatusOK && status != http.StatusSwitchingProtocols
}

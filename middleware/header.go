package middleware

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// ownHeaders returns the headers of a response that are to be stored: those
// that outer middleware had not already set when the handler began.
func ownHeaders(outer, all http.Header) http.Header {
	own := make(http.Header, len(all))
	for name, values := range all {
		if values = addedLines(outer[name], values); len(values) > 0 && !strings.HasPrefix(name, http.TrailerPrefix) {
			own[name] = slices.Clip(values)
		}
	}
	format.StripUnstored(own)
	return own
}

// addedLines returns the lines of a header that were appended to before, or all
// of them if before was replaced.
func addedLines(before, now []string) []string {
	if n := len(before); n <= len(now) && slices.Equal(now[:n], before) {
		return now[n:]
	}
	return now
}

// replaceHeaders makes dst hold exactly what src holds. They must be different maps.
func replaceHeaders(dst, src http.Header) {
	clear(dst)
	maps.Copy(dst, src)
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

func bodyAllowed(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}

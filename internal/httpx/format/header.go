package format

import (
	"net/http"
	"slices"
	"strings"
)

// OwnHeaders returns the headers of a response that are to be stored: those
// that outer middleware had not already set when the handler began.
func OwnHeaders(outer, all http.Header) http.Header {
	own := make(http.Header, len(all))
	for name, values := range all {
		if values = AddedLines(outer[name], values); len(values) > 0 && !strings.HasPrefix(name, http.TrailerPrefix) {
			own[name] = slices.Clip(values)
		}
	}
	StripUnstored(own)
	return own
}

// AddedLines returns the lines of a header that were appended to before, or all
// of them if before was replaced.
func AddedLines(before, now []string) []string {
	if n := len(before); n <= len(now) && slices.Equal(now[:n], before) {
		return now[n:]
	}
	return now
}

// MergeHeaders puts stored headers among those that outer middleware set for
// this request. A stored header replaces its namesake, as it did when the
// handler set it, unless it is a list that several layers add to. The values are
// copied, since other requests may be using them.
func MergeHeaders(dst, stored http.Header) {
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

// BodyAllowed reports whether an answer with this status may have a body.
func BodyAllowed(status int) bool {
	return status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}

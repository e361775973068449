package format

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// overrideHeaders are where frameworks let a client name another method.
var overrideHeaders = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override"}

// MethodOverrides returns the methods that a request asks to be taken for. Each
// item may be a comma-separated list.
func MethodOverrides(target string, header http.Header) (lists []string) {
	for name, lines := range header {
		if slices.ContainsFunc(overrideHeaders, func(known string) bool { return SameHeader(name, known) }) {
			lists = append(lists, lines...)
		}
	}
	_, query, found := strings.Cut(target, "?")
	if !found {
		return lists
	}
	for pair := range strings.SplitSeq(query, "&") {
		name, value, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); IsMethodField(name) {
			value, _ = url.QueryUnescape(value) // what cannot be decoded names no method
			lists = append(lists, value)
		}
	}
	return lists
}

// IsMethodField reports whether a framework takes a decoded name for _method. Rack
// drops brackets, and PHP drops spaces, stops at a NUL and reads a dot as an underscore.
func IsMethodField(name string) bool {
	name, _, _ = strings.Cut(name, "\x00")
	name = strings.Trim(name, " []")
	return name == "_method" || name == ".method"
}

// SameHeader compares names as CGI, WSGI and Rack do, to which an underscore is a dash.
func SameHeader(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if foldHeaderByte(a[i]) != foldHeaderByte(b[i]) {
			return false
		}
	}
	return true
}

func foldHeaderByte(c byte) byte {
	switch {
	case c == '_':
		return '-'
	case 'A' <= c && c <= 'Z':
		return c + 'a' - 'A'
	}
	return c
}

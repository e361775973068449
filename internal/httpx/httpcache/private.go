package httpcache

import (
	"net/http"
	"strings"
)

// MakePrivate keeps a response out of the shared caches downstream, which know
// nothing of tenants and callers. A browser may keep it as before.
func MakePrivate(h http.Header) {
	var directives []string
	if !parseControl(h["Cache-Control"]).has("no-store") {
		directives = append(directives, "private")
	}
	for member := range members(h["Cache-Control"]) {
		if name, _ := directive(member); name != "public" && name != "s-maxage" && name != "private" {
			directives = append(directives, member)
		}
	}
	for name := range h {
		if overridesControl(http.CanonicalHeaderKey(name)) {
			delete(h, name)
		}
	}
	h["Cache-Control"] = []string{strings.Join(directives, ", ")}
}

// overridesControl reports whether some CDN or gateway obeys the header in
// place of Cache-Control.
func overridesControl(name string) bool {
	return strings.HasSuffix(name, "Cache-Control") || name == "Surrogate-Control" || name == "Edge-Control" || name == "X-Accel-Expires"
}

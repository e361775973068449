// Package httpcache holds what RFC 9111 and RFC 5861 ask of a shared cache:
// which responses may be stored and for how long, and how a stored one is
// validated and served. It reads no clock and knows no store.
package httpcache

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// Terms say how long a response may be used.
type Terms struct {
	Lifetime             time.Duration // the age up to which it is fresh
	StaleWhileRevalidate time.Duration // past Lifetime
	StaleIfError         time.Duration // past Lifetime

	Age    time.Duration // when it was received
	Public bool          // it may be shared with requests that have credentials
	Vary   []string      // what it varies by, beside what its own Vary names
}

// Failed reports whether a status says that the origin is in trouble, rather
// than what the resource is. Such a response is never stored.
func Failed(status int) bool {
	return status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

// Judge returns the terms of a response and whether it may be stored. The
// route's terms stand in where the response gives none.
func Judge(status int, h http.Header, audience format.Audience, route Terms, now time.Time) (Terms, bool) {
	c := parseControl(h["Cache-Control"])
	if c.has("s-maxage") {
		// It forbids stale copies, unless the response itself allows them
		// (RFC 9111, section 4.2.4).
		route.StaleWhileRevalidate, route.StaleIfError = 0, 0
	}
	t := Terms{Age: age(h), Public: c.has("public", "s-maxage")}
	if !c.has("must-revalidate", "proxy-revalidate") {
		t.StaleWhileRevalidate = c.duration("stale-while-revalidate", route.StaleWhileRevalidate)
		t.StaleIfError = c.duration("stale-if-error", route.StaleIfError)
	}
	var explicit bool
	if t.Lifetime, explicit = lifetime(c, h, now); explicit {
		t.Age = max(t.Age, apparentAge(h, now))
	} else {
		t.Lifetime = route.Lifetime
	}

	switch {
	case !shareable(status, h, c), !t.restrict(h), audience == format.Credentialed && (!t.Public || publicUnasked(h)):
		return t, false
	case !explicit && !cacheableByDefault(status):
		return t, false
	}
	// A response that is stale on arrival is stored only if it asks to be used so.
	return t, t.Age < t.Lifetime || c.has("stale-while-revalidate") && t.Age < t.Lifetime+t.StaleWhileRevalidate
}

// publicUnasked recognises the spelling of ASP.NET Core's ResponseCache attribute,
// which says public by default, even on a page that requires authorization.
func publicUnasked(h http.Header) bool {
	seconds, ok := strings.CutPrefix(first(h, "Cache-Control"), "public,max-age=")
	return ok && !strings.Contains(seconds, ",")
}

// restrict applies what h tells CDNs and gateways (RFC 9213), where that is
// stricter than t, and reports whether they may store the response.
func (t *Terms) restrict(h http.Header) bool {
	if lines := h["X-Accel-Expires"]; len(lines) > 0 {
		t.Lifetime = min(t.Lifetime, parseSeconds(lines[0]))
	}
	return t.obey(parseControl(h["Cdn-Cache-Control"])) && t.obey(parseControl(h["Surrogate-Control"]))
}

// obey is restrict for one header.
func (t *Terms) obey(c control) bool {
	t.Lifetime = min(t.Lifetime, c.duration("s-maxage", c.duration("max-age", t.Lifetime)))
	if c.has("must-revalidate", "proxy-revalidate") {
		t.StaleWhileRevalidate, t.StaleIfError = 0, 0
	}
	return !c.has("private", "no-store", "no-cache")
}

// Within returns the terms that keep to both t and other.
func (t Terms) Within(other Terms) Terms {
	return Terms{
		Vary:                 slices.Concat(t.Vary, other.Vary),
		Lifetime:             min(t.Lifetime, other.Lifetime),
		StaleWhileRevalidate: min(t.StaleWhileRevalidate, other.StaleWhileRevalidate),
		StaleIfError:         min(t.StaleIfError, other.StaleIfError),
		Age:                  max(t.Age, other.Age),
		Public:               t.Public && other.Public,
	}
}

func shareable(status int, h http.Header, c control) bool {
	switch {
	case status < 200, status == http.StatusPartialContent, status == http.StatusNotModified, Failed(status):
		return false
	case c.has("private", "no-store", "no-cache"), len(h["Set-Cookie"]) > 0:
		return false
	case len(c) == 0 && parseControl(h["Pragma"]).has("no-cache"):
		return false
	}
	return !isEventStream(first(h, "Content-Type")) && !slices.Contains(format.VaryNames(h["Vary"]), "*")
}

// cacheableByDefault is the list of RFC 9110, section 15.1, without 206 and 501.
func cacheableByDefault(status int) bool {
	switch status {
	case 200, 203, 204, 300, 301, 308, 404, 405, 410, 414:
		return true
	}
	return false
}

// lifetime follows RFC 9111, section 4.2.1.
func lifetime(c control, h http.Header, now time.Time) (d time.Duration, explicit bool) {
	if c.has("s-maxage", "max-age") {
		return c.duration("s-maxage", c.duration("max-age", 0)), true
	}
	if len(h["Expires"]) == 0 {
		return 0, false
	}
	expires, ok := parseDate(h["Expires"])
	if !ok {
		return 0, true
	}
	if date, err := http.ParseTime(first(h, "Date")); err == nil {
		now = date
	}
	return min(max(expires.Sub(now), 0), maxSeconds*time.Second), true
}

// apparentAge follows RFC 9111, section 4.2.3. A Date has whole seconds, so one
// that was written a moment ago can seem a second old; that does not count.
func apparentAge(h http.Header, now time.Time) time.Duration {
	date, err := http.ParseTime(first(h, "Date"))
	if age := now.Sub(date).Truncate(time.Second); err == nil && age > time.Second {
		return min(age, maxSeconds*time.Second)
	}
	return 0
}

func age(h http.Header) time.Duration {
	for member := range members(h["Age"]) {
		return parseSeconds(member)
	}
	return 0
}

// isEventStream reports whether a Content-Type or Accept value starts with the
// type of server-sent events.
func isEventStream(value string) bool {
	const media = "text/event-stream"
	return len(value) >= len(media) && strings.EqualFold(value[:len(media)], media)
}

package httpcache

import (
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// TagHeader is the response header that lists tags. Clients never see it.
const TagHeader = "Cache-Tag"

// ownETag starts the entity tags that the cache makes up. They are weak since
// middleware further out may compress the body.
const ownETag = `W/"penstock-`

// An Entry is a cache entry with its response decoded.
type Entry struct {
	format.CacheEntry
	Reply format.Response // empty in a marker
}

// Parse decodes a stored value. It returns nil for one that is not an entry.
func Parse(value []byte) *Entry {
	stored, err := format.ParseCacheEntry(value)
	if err != nil {
		return nil
	}
	e := &Entry{CacheEntry: stored}
	if !e.Pass {
		if e.Reply, err = format.ParseResponse(e.Response); err != nil {
			return nil
		}
	}
	return e
}

// Marker returns the value that sends requests like this one past the cache,
// because a response with the header h could not be stored.
func Marker(h, request http.Header, audience format.Audience) []byte {
	vary := format.VaryNames(h["Vary"])
	if slices.Contains(vary, "*") {
		vary = nil
	}
	marker := format.CacheEntry{Pass: true, Audience: audience, Vary: vary, Variant: format.Variant(vary, request)}
	return marker.Encode()
}

// NewEntry returns the entry for a complete response that [Judge] accepted.
func NewEntry(r *http.Request, reply format.Response, terms Terms, tags []string, now time.Time) *Entry {
	reply.Header = storedHeader(r.Method, reply, now)
	if r.Method == http.MethodHead {
		reply.Body = nil
	}
	vary := format.VaryNames(slices.Concat(terms.Vary, reply.Header["Vary"], impliedVary(r.Header, reply.Header)))
	e := &Entry{Reply: reply, CacheEntry: format.CacheEntry{
		Audience: format.Anonymous, Vary: vary, Variant: format.Variant(vary, r.Header),
		Born: now.Add(-terms.Age), Lifetime: terms.Lifetime, StaleIfError: terms.StaleIfError,
		Tags: tags, Response: reply.Append(nil),
	}}
	if terms.Public {
		e.Audience = format.Anyone
	}
	return e
}

// impliedVary returns the request headers that a response shows itself to depend
// on, whether or not it says so.
func impliedVary(request, response http.Header) (names []string) {
	for name, values := range response {
		switch {
		case name == "Content-Encoding":
			names = append(names, "Accept-Encoding")
		case name == "Access-Control-Allow-Origin" && first(response, name) != "*":
			names = append(names, "Origin")
		case len(values) > 0 && slices.Equal(values, request[name]) && !describesMessage(name):
			names = append(names, name) // an echo
		}
	}
	return names
}

// describesMessage reports whether a request and its response can agree in a
// header by chance.
func describesMessage(name string) bool {
	return strings.HasPrefix(name, "Content-") || strings.HasPrefix(name, "Accept") ||
		name == "Cache-Control" || name == "Pragma" || name == "Date" || name == "Via"
}

// Personal returns the headers of h that are about one exchange, and so are sent
// to the client whose request filled the entry and to no other.
func Personal(h http.Header) http.Header {
	personal := http.Header{}
	for name, values := range h {
		if format.PerRequest(name) {
			personal[name] = values
		}
	}
	return personal
}

func storedHeader(method string, reply format.Response, now time.Time) http.Header {
	h := reply.Header.Clone()
	format.StripUnstored(h)
	maps.DeleteFunc(h, func(name string, _ []string) bool {
		return name == "Age" || name == TagHeader || format.PerRequest(name) || strings.HasPrefix(name, http.TrailerPrefix)
	})
	if first(h, "Date") == "" {
		h.Set("Date", now.UTC().Format(http.TimeFormat))
	}
	switch length := reply.Header["Content-Length"]; {
	case method == http.MethodHead && length != nil:
		h["Content-Length"] = length
	case method == http.MethodGet && reply.Status == http.StatusOK && first(h, "Etag") == "":
		sum := sha256.Sum256(reply.Body)
		h.Set("Etag", ownETag+base64.RawURLEncoding.EncodeToString(sum[:15])+`"`)
	}
	return h
}

// Item returns what to fill the store with for the entry of a response.
func (e *Entry) Item(urlTags []string, terms Terms) core.Item {
	left := terms.Lifetime - terms.Age
	item := core.Item{Value: e.Encode(), Tags: slices.Concat(e.Tags, urlTags)}
	item.TTL = max(left, time.Millisecond)
	item.Stale = max(terms.StaleWhileRevalidate+min(left, 0), 0)

	outdated := terms.StaleIfError
	if name, _ := e.condition(); name != "" {
		outdated = max(outdated, terms.Lifetime, time.Minute) // to be revalidated
	}
	item.Keep = max(outdated-item.Stale, 0)
	return item
}

// Tags returns the tags in the [TagHeader] of h.
func Tags(h http.Header) []string {
	var tags []string
	for _, line := range h[TagHeader] {
		for tag := range strings.SplitSeq(line, ",") {
			tags = append(tags, strings.Trim(tag, " \t"))
		}
	}
	return tags
}

// CoversError reports whether the entry, which may be nil, may stand in for an
// error at this time.
func (e *Entry) CoversError(now time.Time) bool {
	return e != nil && !e.Pass && now.Sub(e.Born) < e.Lifetime+e.StaleIfError
}

// condition returns the request header that asks the origin whether the entry
// is still current, if there is one.
func (e *Entry) condition() (name, value string) {
	if e == nil || e.Reply.Status != http.StatusOK {
		return "", ""
	}
	if tag := first(e.Reply.Header, "Etag"); tag != "" && !strings.HasPrefix(tag, ownETag) {
		return "If-None-Match", tag
	}
	if modified := first(e.Reply.Header, "Last-Modified"); modified != "" {
		return "If-Modified-Since", modified
	}
	return "", ""
}

// Revalidate turns the headers of a client's request into the cache's own: it
// asks for the whole response, unless previous, which may be nil, is still
// current. It reports whether a 304 is now possible.
func Revalidate(request http.Header, previous *Entry) bool {
	for _, name := range []string{"If-None-Match", "If-Modified-Since", "Range", "If-Range"} {
		delete(request, name)
	}
	name, value := previous.condition()
	if name != "" {
		request.Set(name, value)
	}
	return name != ""
}

// Freshen returns the stored response with the headers of the 304 that
// confirmed it (RFC 9111, section 4.3.4).
func (e *Entry) Freshen(notModified http.Header) format.Response {
	reply := e.Reply
	reply.Header = maps.Clone(e.Reply.Header)
	delete(reply.Header, "Date")
	for name, values := range notModified {
		if name != "Content-Length" && name != "Content-Encoding" { // these describe the stored bytes
			reply.Header[name] = values
		}
	}
	return reply
}

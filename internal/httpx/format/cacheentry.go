package format

import (
	"bytes"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// MaxCacheHops is how many keys one lookup visits before it bypasses the cache.
const MaxCacheHops = 4

// An Audience is the kind of request that a cache entry is meant for.
type Audience string

// The audiences. A request's own is Anonymous or Credentialed.
const (
	Anyone       Audience = "anyone"
	Anonymous    Audience = "anonymous"
	Credentialed Audience = "credentialed"
)

// A CacheEntry is the value under a cache key: a response, or the marker that
// the last response could not be stored.
type CacheEntry struct {
	Pass     bool // the marker: requests it applies to run concurrently
	Audience Audience
	Vary     []string // from [VaryNames]
	Variant  string   // from [Variant], for the request that filled the entry

	Born         time.Time     // when the response's age was zero
	Lifetime     time.Duration // the age up to which it is fresh
	StaleIfError time.Duration // how much longer it may stand in for an error
	Tags         []string      // the handler's, to carry over a revalidation

	Response []byte // an encoded [Response]; empty in a marker
}

// Redirect returns the key at which a request goes on if the entry under key
// is not meant for it, or "" if the entry applies.
func (e *CacheEntry) Redirect(key string, audience Audience, request http.Header) string {
	if e.Audience != Anyone && e.Audience != audience {
		return key + ":" + string(audience)
	}
	if variant := Variant(e.Vary, request); variant != e.Variant {
		return key + ":" + variant
	}
	return ""
}

const (
	cacheVersion = "cache/2"
	kindResponse = "response"
	kindPass     = "pass"
	cacheFields  = 9
)

// ErrNotCacheEntry means that a value is not a cache entry of this version.
var ErrNotCacheEntry = errors.New("the value is not a " + cacheVersion + " entry")

// Encode returns the entry as one line of text followed by the response.
func (e *CacheEntry) Encode() []byte {
	kind, born := kindResponse, e.Born.UnixMilli()
	if e.Pass {
		kind, born = kindPass, 0
	}
	line := strings.Join([]string{
		cacheVersion, kind, string(e.Audience), joinList(e.Vary), e.Variant,
		strconv.FormatInt(born, 10),
		strconv.FormatInt(e.Lifetime.Milliseconds(), 10),
		strconv.FormatInt(e.StaleIfError.Milliseconds(), 10),
		joinList(e.Tags),
	}, " ")
	data := make([]byte, 0, len(line)+1+len(e.Response))
	return append(append(append(data, line...), '\n'), e.Response...)
}

// ParseCacheEntry reverses [CacheEntry.Encode]. The response aliases data.
func ParseCacheEntry(data []byte) (CacheEntry, error) {
	line, response, ok := bytes.Cut(data, []byte{'\n'})
	if !ok || bytes.Count(line, []byte{' '}) != cacheFields-1 {
		return CacheEntry{}, ErrNotCacheEntry
	}
	f := entryFields{rest: string(line)}
	f.oneOf(cacheVersion)
	e := CacheEntry{
		Pass:         f.oneOf(kindResponse, kindPass) == kindPass,
		Audience:     Audience(f.oneOf(string(Anyone), string(Anonymous), string(Credentialed))),
		Vary:         f.list(),
		Variant:      f.text(),
		Born:         time.UnixMilli(f.number()),
		Lifetime:     time.Duration(f.number()) * time.Millisecond,
		StaleIfError: time.Duration(f.number()) * time.Millisecond,
		Tags:         f.list(),
		Response:     response,
	}
	if f.bad {
		return CacheEntry{}, ErrNotCacheEntry
	}
	return e, nil
}

func joinList(items []string) string {
	escaped := make([]string, len(items))
	for i, item := range items {
		escaped[i] = string(AppendPart(nil, item))
	}
	return strings.Join(escaped, ",")
}

// entryFields reads the line of an entry and remembers if any of it was bad.
type entryFields struct {
	rest string
	bad  bool
}

func (f *entryFields) text() (field string) {
	field, f.rest, _ = strings.Cut(f.rest, " ")
	return field
}

func (f *entryFields) oneOf(words ...string) string {
	field := f.text()
	for _, word := range words {
		if field == word {
			return field
		}
	}
	f.bad = true
	return ""
}

func (f *entryFields) number() int64 {
	n, err := strconv.ParseInt(f.text(), 10, 64)
	f.bad = f.bad || err != nil
	return n
}

func (f *entryFields) list() []string {
	field := f.text()
	if field == "" {
		return nil
	}
	items := strings.Split(field, ",")
	for i, item := range items {
		var err error
		items[i], err = url.PathUnescape(item)
		f.bad = f.bad || err != nil
	}
	return items
}

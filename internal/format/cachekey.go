package format

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// A Page is what the cache knows a URL by. The scheme is no part of it.
type Page struct {
	Host   string // in lower case, without the ports 80 and 443
	Target string // the path and query, spelt as the client sent them
}

// NewPage returns the page for the Host header and target of a request.
func NewPage(host, target string) Page {
	host = strings.ToLower(host)
	if bare, ok := strings.CutSuffix(host, ":80"); ok {
		host = bare
	} else {
		host = strings.TrimSuffix(host, ":443")
	}
	if path, query, _ := strings.Cut(target, "?"); query == "" {
		target = path
	}
	return Page{Host: host, Target: target}
}

// ParsePage returns the page of an absolute URL.
func ParsePage(rawURL string) (Page, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return Page{}, err
	}
	if u.Host == "" {
		return Page{}, fmt.Errorf("%q is not an absolute URL such as https://shop.example/catalog", rawURL)
	}
	return NewPage(u.Host, u.RequestURI()), nil
}

// Fits reports whether the page's URL is short enough to be cached.
func (p Page) Fits() bool { return len(p.Host)+len(p.Target) <= 16<<10 }

// Key returns the key under which a lookup of the page starts. The caller is
// empty unless the route caches per caller.
func (p Page) Key(tenant, caller string) string {
	key := append(make([]byte, 0, 256), "penstock:cache"...)
	for _, part := range [...]string{tenant, caller, p.Host, p.Target} {
		key = AppendPart(append(key, ':'), part)
	}
	return string(key)
}

// Tag returns the tag of every stored response for the page, whatever its
// tenant, caller or variant. Invalidating it is a purge by URL.
func (p Page) Tag() string { return "penstock:url:" + p.Host + p.Target }

// HeadKey returns where the answers to HEAD are kept for a page's key. They
// have no body, so a GET must never find them.
func HeadKey(key string) string { return key + ":head" }

// VaryNames returns the names in the values of a Vary header: in lower case,
// sorted, and each once.
func VaryNames(values []string) []string {
	var names []string
	for _, value := range values {
		for name := range strings.SplitSeq(value, ",") {
			if name = strings.Trim(name, " \t"); name != "" {
				names = append(names, strings.ToLower(name))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Variant returns a digest of what a request says in the headers that
// [VaryNames] listed, or "" if there are none.
func Variant(names []string, request http.Header) string {
	if len(names) == 0 {
		return ""
	}
	text := make([]byte, 0, 256)
	for _, name := range names {
		text = append(text, name...)
		if values := request.Values(name); len(values) > 0 {
			text = append(text, ':')
			text = append(text, strings.Join(values, ", ")...)
		}
		text = append(text, '\n')
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

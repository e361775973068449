package format

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
)

// A Page is a URL without its scheme.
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

// Fits reports whether the page can be cached: its URL is not too long, and has
// a host by which it can be purged.
func (p Page) Fits() bool {
	odd := func(r rune) bool { return r <= ' ' || r > '~' || r == '*' || r == '/' || r == '?' || r == '#' }
	return len(p.Host)+len(p.Target) <= 16<<10 && p.Host != "" && !strings.ContainsFunc(p.Host, odd)
}

// Key returns how the keys of the page's entries start. The caller is empty
// unless the route caches per caller.
func (p Page) Key(tenant, caller string) string {
	key := append(make([]byte, 0, 256), "penstock:cache"...)
	for _, part := range [...]string{tenant, caller, p.Host, p.Target} {
		key = AppendPart(append(key, ':'), part)
	}
	return string(key)
}

// A Reader is who asks for a page, and how far the route lets it share.
type Reader struct {
	Tenant, Caller       string
	Credentials          bool // the request has some
	PerTenant, PerCaller bool
}

// Locate returns the key at which the reader's lookup of page starts, and its
// audience. The key is empty if it must pass the cache by. The site is from [Site].
func (r Reader) Locate(page Page, site string) (key string, audience Audience) {
	var owner, group string
	audience = Anonymous
	switch perTenant := r.PerTenant && r.Tenant != ""; {
	case r.Caller != "" && r.PerCaller:
		owner = r.Caller
	case r.Caller != "" && perTenant:
		group = ":callers"
	case r.Caller != "":
		return "", ""
	case r.Credentials:
		audience = Credentialed
	}
	if site != "" {
		group = ":site-" + site + group
	}
	return page.Key(r.Tenant, owner) + group, audience
}

// HeadKey returns where the answers to HEAD are kept for a page's key. They
// have no body, so a GET must never find them.
func HeadKey(key string) string { return key + ":head" }

// ValueKey returns where a tenant's value for key is kept.
func ValueKey(tenant, key string) string {
	return string(AppendPart([]byte("penstock:value:"), tenant)) + ":" + key
}

// ValueTag returns the tag of every tenant's value for key. Invalidating the key
// invalidates it too.
func ValueTag(key string) string { return "penstock:value:" + shortDigest([]byte(key)) }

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
	return shortDigest(text)
}

func shortDigest(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

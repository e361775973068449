package inspect

import (
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// describePage fills in what the key and value of a cached page say.
func (e *Entry) describePage() {
	p := format.Parts(e.Key, "penstock:cache:")
	if len(p) < 4 {
		return
	}
	// A bare * would be refused as a wildcard when the URL is used to purge.
	e.Tenant, e.Caller, e.URL = p[0], p[1], "//"+p[2]+strings.ReplaceAll(p[3], "*", "%2A")
	page, err := format.ParseCacheEntry(e.Value)
	if err != nil {
		return
	}
	e.Vary, e.Pass = page.Vary, page.Pass
	response, _ := format.ParseResponse(page.Response) // a marker has none
	e.Status, e.Variant = response.Status, describeVariant(p[4:], &page, &response)
}

// describeVariant goes by the response where it can, as of the request only digests are kept.
func describeVariant(suffixes []string, page *format.CacheEntry, response *format.Response) (words []string) {
	for _, name := range []string{"Content-Language", "Content-Encoding", "Content-Type"} {
		if value := response.Header.Get(name); value != "" && (name != "Content-Type" || slices.Contains(page.Vary, "accept")) {
			words = append(words, value)
		}
	}
	if page.Audience != format.Anyone {
		words = append(words, string(page.Audience))
	}
	if page.Variant != "" {
		words = append(words, strings.Join(page.Vary, "+")+abbreviate(page.Variant))
	}
	meanings := map[string]string{
		"head": "HEAD", "callers": "known callers", "query": "narrowed query", "site": "scheme or origin", "vary": "route's vary", "key": "own key",
	}
	for _, suffix := range suffixes {
		if kind, digest, _ := strings.Cut(suffix, "-"); meanings[kind] != "" {
			words = append(words, meanings[kind]+abbreviate(digest))
		}
	}
	return words
}

func abbreviate(digest string) string {
	if digest == "" {
		return ""
	}
	return " #" + digest[:min(len(digest), 6)]
}

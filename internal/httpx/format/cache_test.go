package format

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

type cacheVectors struct {
	Keys     []struct{ Host, Target, Tenant, Caller, Key, Tag string }
	Variants []struct {
		Vary, Names []string
		Request     http.Header
		Variant     string
	}
	Entries []struct {
		Name, Variant, Line string
		Pass                bool
		Audience            Audience
		Vary, Tags          []string
		Born                int64         `json:"born_ms"`
		Lifetime            time.Duration `json:"lifetime_ms"`
		StaleIfError        time.Duration `json:"stale_if_error_ms"`
		Response            string        `json:"response_hex"`
	}
	Redirects []struct {
		Entry    int
		Audience Audience
		Request  http.Header
		Suffix   string
	}
	NotEntries []string `json:"not_entries"`
	Sites      []struct {
		Scheme, Host, Site string
		Request            http.Header
	}
	Scopes []struct {
		Tenant, Caller, Per, Site, Key string
		Credentials                    bool
		Audience                       Audience
	}
	Aliases []struct {
		Host, Target string
		Request      http.Header
		Tags         []string
	}
	Purges []struct {
		URLs []string
		Tag  string // empty if they are refused
	}
}

func readCacheVectors(t *testing.T) (v cacheVectors) {
	t.Helper()
	data, err := os.ReadFile("testdata/cache.json")
	if err = errors.Join(err, json.Unmarshal(data, &v)); err != nil {
		t.Fatal(err)
	}
	if min(len(v.Keys), len(v.Variants), len(v.Entries), len(v.Redirects), len(v.NotEntries),
		len(v.Sites), len(v.Scopes), len(v.Aliases), len(v.Purges)) == 0 {
		t.Fatal("a section of the vectors is empty")
	}
	return v
}

func TestCacheKeyVectors(t *testing.T) {
	for _, v := range readCacheVectors(t).Keys {
		page := NewPage(v.Host, v.Target)
		if key := page.Key(v.Tenant, v.Caller); key != v.Key || page.Tag() != v.Tag {
			t.Errorf("got %s and %s, want %s and %s", key, page.Tag(), v.Key, v.Tag)
		}
		if parsed, err := ParsePage("https://" + v.Host + v.Target); parsed != page || err != nil {
			t.Errorf("as a URL: got %v, %v; want %v", parsed, err, page)
		}
	}
}

func TestCacheScopeVectors(t *testing.T) {
	for _, v := range readCacheVectors(t).Scopes {
		reader := Reader{v.Tenant, v.Caller, v.Credentials, v.Per == "tenant", v.Per == "caller"}
		if key, audience := reader.Locate(NewPage("h", "/"), v.Site); key != v.Key || audience != v.Audience {
			t.Errorf("%+v: got %q and %q", v, key, audience)
		}
	}
}

func TestCacheSiteVectors(t *testing.T) {
	vectors := readCacheVectors(t)
	for _, v := range vectors.Sites {
		if got := Site(v.Scheme, v.Host, v.Request); got != v.Site {
			t.Errorf("%+v: got %q", v, got)
		}
	}
	for _, v := range vectors.Aliases {
		var tags []string
		for _, page := range NewPage(v.Host, v.Target).Aliases(v.Request) {
			tags = append(tags, page.Tag())
		}
		if !slices.Equal(tags, v.Tags) {
			t.Errorf("%+v: got %q", v, tags)
		}
	}
}

func TestCachePurgeVectors(t *testing.T) {
	for _, v := range readCacheVectors(t).Purges {
		for _, url := range v.URLs {
			if page, err := ParsePage(url); (err != nil) != (v.Tag == "") || err == nil && page.Tag() != v.Tag {
				t.Errorf("%q: got %q, %v; want %q", url, page.Tag(), err, v.Tag)
			}
		}
		if again, err := RespellTag(v.Tag); again != v.Tag || err != nil {
			t.Errorf("%q is respelt as %q, %v", v.Tag, again, err)
		}
	}
}

func TestCacheVariantVectors(t *testing.T) {
	for _, v := range readCacheVectors(t).Variants {
		names := VaryNames(v.Vary)
		if got := Variant(names, v.Request); !slices.Equal(names, v.Names) || got != v.Variant {
			t.Errorf("%q: got %q and %s, want %q and %s", v.Vary, names, got, v.Names, v.Variant)
		}
	}
}

func TestCacheEntryVectors(t *testing.T) {
	vectors := readCacheVectors(t)
	var entries []CacheEntry
	for _, v := range vectors.Entries {
		response, _ := hex.DecodeString(v.Response)
		want := CacheEntry{
			Pass: v.Pass, Audience: v.Audience, Vary: v.Vary, Variant: v.Variant, Born: time.UnixMilli(v.Born),
			Lifetime: v.Lifetime * time.Millisecond, StaleIfError: v.StaleIfError * time.Millisecond,
			Tags: v.Tags, Response: response,
		}
		entries = append(entries, want)
		stored := v.Line + string(response)
		if got := want.Encode(); string(got) != stored {
			t.Errorf("%s: got %q, want %q", v.Name, got, stored)
		}
		got, err := ParseCacheEntry([]byte(stored))
		for _, e := range []*CacheEntry{&want, &got} { // empty and nil are the same
			e.Vary, e.Tags, e.Response = append([]string{}, e.Vary...), append([]string{}, e.Tags...), append([]byte{}, e.Response...)
		}
		if diff := testkit.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", v.Name, err, diff)
		}
	}
	for _, v := range vectors.Redirects {
		if got := entries[v.Entry].Redirect("", v.Audience, v.Request); got != v.Suffix {
			t.Errorf("%+v: got %q", v, got)
		}
	}
	for _, v := range vectors.NotEntries {
		if _, err := ParseCacheEntry([]byte(v)); !errors.Is(err, ErrNotCacheEntry) {
			t.Errorf("%q: got %v", v, err)
		}
	}
}

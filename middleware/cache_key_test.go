package middleware_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/middleware"
)

// cacheEcho answers with its run, and with all the ways to read the query and the cookies.
func cacheEcho(w http.ResponseWriter, r *http.Request, run int64) {
	fmt.Fprintf(w, "v%d %s %s [%s] [%s]", run, r.RequestURI, r.URL.RequestURI(), r.FormValue("utm_x"), r.Header.Get("Cookie"))
}

func (c cacheInstance) at(target string, headers ...string) cacheAnswer {
	return c.do(c.t.Context(), http.MethodGet, target, headers...)
}

var cacheNarrow = middleware.CacheOptions{
	TTL: time.Minute, Identify: cacheByHeaders,
	Query: middleware.CacheQuery{Ignore: []string{"utm_*"}, Sort: true}, IgnoreCookies: []string{"_ga*"},
}

func TestCacheFillsWithoutWhatTheKeyLeavesOut(t *testing.T) {
	cacheTest(t, cacheEcho, func(t *testing.T, rig *cacheRig) {
		opts := cacheNarrow
		opts.StaleWhileRevalidate = time.Hour
		inner := rig.instance(opts)
		c := cacheInstance{t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = r.ParseForm()
			inner.ServeHTTP(w, r)
		})}
		const clean = " /p?a=1&b=2 /p?a=1&b=2 [] []"
		c.at("/p?b=2&utm_x=evil&a=1", "Cookie", "_ga=evil").want("v1" + clean)
		c.at("/p?a=1&b=2").want("v1" + clean)

		time.Sleep(2 * time.Minute)
		c.at("/p?utm_x=evil&a=1&b=2", "Cookie", "_ga_X=evil").want("v1" + clean)
		time.Sleep(time.Second)
		c.at("/p?a=1&b=2").want("v2" + clean)

		// A session still counts, and a request that fills nothing keeps all it came with.
		c.at("/p?a=1&b=2", "Cookie", "_ga=1; sid=ann").want("v3 /p?a=1&b=2 /p?a=1&b=2 [] [sid=ann]")
		c.at("/p?a=1&b=2", "Cookie", "_ga=1; sid=bob").want("v4 /p?a=1&b=2 /p?a=1&b=2 [] [_ga=1; sid=bob]")
		c.at("/p?utm_x=1", "X-Who", "ann").want("v5 /p?utm_x=1 /p?utm_x=1 [1] []")
	})
}

func TestCacheStoresNothingForACredentialThatACatchAllHides(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
		c := rig.instance(middleware.CacheOptions{TTL: time.Minute, Query: middleware.CacheQuery{Only: []string{"id"}}, IgnoreCookies: []string{"*"}})
		c.at("/p", "Cookie", "sid=ann").want("v1")
		c.at("/p?access_token=bob").want("v2")
		c.at("/p?x=1", "Cookie", "_ga=1").want("v3")
		c.at("/p").want("v3")
	})
}

func TestCacheKeyHasItsHeadersAndItsFunction(t *testing.T) {
	byDevice := middleware.CacheOptions{TTL: time.Minute, Key: func(r *http.Request) string { return r.Header.Get("Device") }}
	byHeader := middleware.CacheOptions{TTL: time.Minute, Vary: []string{"Device"}}
	for _, nested := range []bool{false, true} {
		for header, opts := range map[[2]string]middleware.CacheOptions{{"Cache-Control", "private"}: byDevice, {"Vary", "Accept, Device"}: byHeader} {
			cacheTest(t, cacheVersions(0, "Vary", "Accept"), func(t *testing.T, rig *cacheRig) {
				c := rig.instance(opts)
				if nested {
					c.Handler = middleware.Cache(rig.store, time.Minute)(c.Handler)
				}
				for range 2 {
					c.get().want("v1", header[:]...)
					c.get("Device", "phone").want("v2", header[:]...)
					c.get("Device", "desk").want("v3", header[:]...)
				}
				c.get("Device", "phone", "Authorization", "ann").want("v4")
				c.do(t.Context(), http.MethodPut, "/page")
				c.get("Device", "phone").want("v6")
			})
		}
	}
}

func TestCacheStoresNoRedirectToAnotherSpelling(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, _ int64) {
		if r.URL.RawQuery != "b=2&a=1" {
			http.Redirect(w, r, "/p?b=2&a=1", http.StatusMovedPermanently)
		}
	}
	cacheTest(t, origin, func(_ *testing.T, rig *cacheRig) {
		c := rig.instance(cacheNarrow)
		c.at("/p?a=1&b=2").want("301")
		c.at("/p?b=2&a=1").want("")
	})
}

func TestCacheIsPurgedByAnyURLThatTheEntryAnswers(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheNarrow)
		c.at("/p?a=2&b=2").want("v1")
		for i, purged := range []string{"/p?a=1&b=2", "/p?b=2&a=1", "/p?utm_y=1&a=1&b=2"} {
			c.at("/p?utm_x=1&b=2&a=1").want(fmt.Sprint("v", i+2))
			if err := middleware.InvalidateURLs(t.Context(), rig.store, "https://example.com"+purged); err != nil {
				t.Fatal(err)
			}
		}
		c.at("/p?a=1&b=2").want("v5")
		c.at("/p?a=2&b=2").want("v1")
	})
}

func TestCacheRefusesWrongKeySettings(t *testing.T) {
	for field, opts := range map[string]middleware.CacheOptions{
		"query.only":        {Query: middleware.CacheQuery{Ignore: []string{"a"}, Only: []string{"b"}}},
		"query.ignore[1]":   {Query: middleware.CacheQuery{Ignore: []string{"a", ""}}},
		"ignore_cookies[0]": {IgnoreCookies: []string{"_ga, _gid"}},
		"vary":              {Vary: []string{"*"}},
	} {
		if err := opts.Validate(); !strings.Contains(fmt.Sprint(err), field) {
			t.Errorf("%s: got %v", field, err)
		}
	}
}

func TestCacheKeepsAPageWithAllItsTagsAndGroups(t *testing.T) {
	names := make([]string, 256)
	for i := range names {
		names[i] = fmt.Sprintf(`"%032d"`, i)
	}
	for count, want := range map[int]string{255: "v1", 256: "v2"} {
		for _, header := range []string{"Cache-Tag", "Cache-Groups"} {
			cacheTest(t, cacheVersions(0, header, strings.Join(names[:count], ", ")), func(_ *testing.T, rig *cacheRig) {
				c, deep := rig.instance(cacheNarrow), strings.Repeat("/a", 40)
				site := []string{"X-Forwarded-Host", "one.test", "X-Forwarded-Port", "8443", "X-Forwarded-Prefix", "/eu"}
				c.at(deep, site...).want("v1")
				c.at(deep, site...).want(want)
			})
		}
	}
}

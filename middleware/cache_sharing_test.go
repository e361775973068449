package middleware_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

var cacheByHeaders = middleware.By(middleware.FromHeader("X-Org"), middleware.FromHeader("X-Who"))

func TestCacheIsPassedByForAKnownCaller(t *testing.T) {
	for _, control := range []string{"max-age=60", "public", "s-maxage=60"} {
		cacheTest(t, cacheVersions(time.Second, "Cache-Control", control), func(t *testing.T, rig *cacheRig) {
			c := rig.instance(middleware.CacheOptions{TTL: time.Minute, Identify: cacheByHeaders})
			c.get("X-Who", "ann").want("v1", "Cache-Status", "Penstock; fwd=bypass")
			c.get().want("v2")
			c.start(2, "X-Who", "bob").want(t, map[string]int{"v3": 1, "v4": 1})
			c.get().want("v2", "Cache-Control", control)
		})
	}
}

func TestCachePerTenant(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
		c := rig.instance(middleware.CacheOptions{TTL: time.Minute, PerTenant: true, Identify: cacheByHeaders})
		c.get("X-Org", "acme", "X-Who", "ann", "Authorization", "a").want("v1")
		c.get("X-Org", "acme", "X-Who", "bob", "Cookie", "b=1").want("v1")
		c.get("X-Org", "globex", "X-Who", "ann").want("v2")
		c.get("X-Org", "acme").want("v3")
		c.get("X-Org", "acme", "Cookie", "session=ann").want("v4")
		c.get("X-Org", "acme", "Cookie", "forged=1").want("v5")
		c.get("X-Who", "ann").want("v6")
		c.get("X-Who", "bob").want("v7")
	})
}

// A cache further on would give the anonymous page to every tenant and caller.
func TestCacheSendsTheAnonymousPageOfADividedRouteAsPrivate(t *testing.T) {
	for _, opts := range []middleware.CacheOptions{{PerTenant: true}, {PerCaller: true}} {
		cacheTest(t, cacheVersions(0, "Cache-Control", "public, max-age=60"), func(_ *testing.T, rig *cacheRig) {
			c := rig.instance(opts)
			for range 2 {
				c.get().want("v1", "Cache-Control", "private, max-age=60")
			}
		})
	}
}

func TestCacheKeepsNothingForACallerIdentifiedInsideIt(t *testing.T) {
	cacheTest(t, cacheVersions(0, "Cache-Control", "public"), func(t *testing.T, rig *cacheRig) {
		c := cacheInstance{t, middleware.Cache(rig.store, time.Minute)(middleware.Identify(cacheByHeaders)(rig))}
		c.get("X-Who", "ann").want("v1", "Cache-Control", "private")
		c.get("X-Who", "bob").want("v2")
	})
}

func TestCacheCountsConventionalSecretsAsCredentials(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		c.get("Api-Key", "secret").want("v1")
		c.get().want("v2")
	})
}

func TestCacheSendsATenantsPageAsPrivate(t *testing.T) {
	origin := cacheVersions(0, "Cache-Control", "public, max-age=9, s-maxage=60", "CDN-Cache-Control", "max-age=60", "X-Accel-Expires", "60")
	private := []string{"Cache-Control", "private, max-age=9", "CDN-Cache-Control", "", "X-Accel-Expires", ""}
	cacheTest(t, origin, func(_ *testing.T, rig *cacheRig) {
		c := rig.instance(middleware.CacheOptions{Identify: cacheByHeaders})
		c.get("X-Org", "acme").want("v1", private...)
		tag := c.get("X-Org", "acme").want("v1", private...).Header().Get("Etag")
		c.get("X-Org", "acme", "If-None-Match", tag).want("304", private...)
		c.get("X-Who", "ann").want("v2", private...)
		c.get().want("v3", "CDN-Cache-Control", "max-age=60")
	})
}

func TestCacheKeepsSitesApart(t *testing.T) {
	sites := [][]string{
		nil, {"X-Forwarded-Host", "one.test"}, {"X-Forwarded-Host", "two.test"}, {"X-Forwarded-Proto", "https"},
		{"X-Forwarded-Port", "8443"}, {"X-Forwarded-Prefix", "/eu"}, {"Forwarded", "for=192.0.2.1;host=one.test"},
	}
	cacheTest(t, cacheVersions(0), func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		for range 2 {
			for i, site := range sites {
				c.get(site...).want(fmt.Sprint("v", i+1))
			}
		}
		c.get("Forwarded", "for=192.0.2.2;host=one.test", "X-Forwarded-For", "192.0.2.2").want("v7")
		c.do(t.Context(), http.MethodGet, "https://example.com/page").want("v8")
	})
}

func TestCacheIsPurgedByThePublicURL(t *testing.T) {
	site := []string{"X-Forwarded-Host", "one.test", "X-Forwarded-Prefix", "/eu"}
	cacheTest(t, cacheVersions(0, "Location", "https://one.test/eu/page"), func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		c.get(site...).want("v1")
		if err := middleware.InvalidateURLs(t.Context(), rig.store, "https://one.test/eu/page"); err != nil {
			t.Fatal(err)
		}
		c.get(site...).want("v2")
		c.do(t.Context(), http.MethodPost, "http://other-pod/pages", site...)
		c.get(site...).want("v4")
	})
}

func TestCacheIsPurgedHoweverTheURLIsSpelt(t *testing.T) {
	for asked, purged := range map[string]string{
		"/users/auth0|123": "/users/auth0|123", "/users/auth0%7c123": "/users/auth0|123", "/^{a}": "/%5E%7Ba%7D",
		"/caf%c3%a9%20x": "/café x", "/?q=a+b": "/?q=a b", "/*": "/%2A",
	} {
		cacheTest(t, cacheVersions(0), func(t *testing.T, rig *cacheRig) {
			c := rig.instance(cacheMinute)
			c.do(t.Context(), http.MethodGet, asked)
			if err := middleware.InvalidateURLs(t.Context(), rig.store, "https://example.com"+purged); err != nil {
				t.Fatal(err)
			}
			c.do(t.Context(), http.MethodGet, asked).want("v2")
			if err := middleware.InvalidateTags(t.Context(), rig.store, "penstock:url:example.com"+purged); err != nil {
				t.Fatal(err)
			}
			c.do(t.Context(), http.MethodGet, asked).want("v3")
		})
	}
	store := newCacheRig(t, nil).store
	for _, err := range []error{
		middleware.InvalidateURLs(t.Context(), store, "https://example.com/img/*"),
		middleware.InvalidateTags(t.Context(), store, "penstock:url:example.com/img/*"),
	} {
		if !strings.Contains(fmt.Sprint(err), "must name one page") {
			t.Errorf("purging a wildcard: got %v", err)
		}
	}
}

func TestCacheGivesNoHeaderOfOneRequestToAnother(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, run int64) {
		for from, to := range map[string]string{"Origin": "Access-Control-Allow-Origin", "X-Order-Ref": "X-Order-Ref"} {
			if value := r.Header.Get(from); value != "" {
				w.Header().Set(to, value)
			}
		}
		cacheVersions(0, "X-Request-Id", fmt.Sprint(run), "RateLimit", `"inner";r=5`)(w, r, run)
	}
	cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		c.get().want("v1", "X-Request-Id", "1", "RateLimit", `"inner";r=5`)
		c.get().want("v1", "X-Request-Id", "", "RateLimit", "")
		for range 2 {
			c.get("Origin", "https://a.test").want("v2", "Access-Control-Allow-Origin", "https://a.test")
			c.get("Origin", "https://b.test").want("v3", "Access-Control-Allow-Origin", "https://b.test")
		}
		c.do(t.Context(), http.MethodGet, "/echo", "X-Order-Ref", "1").want("v4", "X-Order-Ref", "1")
		c.do(t.Context(), http.MethodGet, "/echo").want("v5", "X-Order-Ref", "")
	})
}

func TestCacheGuessesNoTypeThatTheServerWouldNot(t *testing.T) {
	rig := newCacheRig(t, func(w http.ResponseWriter, r *http.Request, _ int64) {
		if r.URL.Path == "/upload" {
			w.Header()["Content-Type"] = nil
		}
		fmt.Fprint(w, "<html>hello</html>")
	})
	url := cacheServer(t, rig.instance(cacheMinute))
	for path, want := range map[string]string{"/upload": "[]", "/page": "[text/html; charset=utf-8]"} {
		for _, headers := range [][]string{nil, nil, {"Range", "bytes=0-9"}} {
			if got := cacheOpen(t, cacheRequest(t, url+path, headers...)).Header["Content-Type"]; fmt.Sprint(got) != want {
				t.Errorf("%s with %v: got %v", path, headers, got)
			}
		}
	}
	rig.wantRuns(2)
}

func TestCacheServesNoEntryOfTheFirstVersion(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(t *testing.T, rig *cacheRig) {
		const key = "penstock:cache:::example.com:%2Fpage"
		c := rig.instance(cacheMinute)
		c.get().want("v1")
		entry, err := rig.store.Get(t.Context(), key, core.Lookup{Peek: true})
		if err == nil {
			err = rig.store.Put(t.Context(), key, core.Item{Value: bytes.Replace(entry.Value, []byte("cache/2"), []byte("cache/1"), 1), TTL: time.Hour})
		}
		if err != nil {
			t.Fatal(err)
		}
		c.get().want("v2")
		c.get().want("v2")
	})
}

func TestValuesBelongToATenant(t *testing.T) {
	store, loads := newCacheRig(t, nil).store, 0
	own := middleware.NewValues[int](store, middleware.ValueOptions{TTL: time.Hour})
	shared := middleware.NewValues[int](store, middleware.ValueOptions{TTL: time.Hour, AcrossTenants: true})
	want := func(values *middleware.Values[int], tenant string, want int) {
		t.Helper()
		got, err := values.GetOrCreate(middleware.WithIdentity(t.Context(), tenant, "ann"), "order:7", func(context.Context) (int, error) {
			loads++
			return loads, nil
		})
		if got != want || err != nil {
			t.Errorf("%s: got %d, %v; want %d", tenant, got, err, want)
		}
	}
	for range 2 {
		want(own, "acme", 1)
		want(own, "globex", 2)
	}
	want(shared, "acme", 3)
	want(shared, "globex", 3)
	if err := store.Invalidate(t.Context(), []string{"order:7"}, nil); err != nil {
		t.Fatal(err)
	}
	want(own, "acme", 4)
	want(own, "globex", 5)
	want(shared, "acme", 6)
}

func TestAPageForSomeoneIdentifiedInsideTheCacheAlwaysLeavesAsPrivate(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, run int64) {
		middleware.WithIdentity(r.Context(), "acme", "ann")
		cacheVersions(0, "Cache-Control", "public, max-age=60")(w, r, run)
	}
	cacheTest(t, origin, func(_ *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		c.get("Cookie", "sid=ann").want("v1", "Cache-Control", "private, max-age=60")
		c.get("Cookie", "sid=ann").want("v2", "Cache-Control", "private, max-age=60", "Cache-Status", "Penstock; fwd=bypass")
	})
}

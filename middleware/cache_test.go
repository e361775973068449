package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

func TestCacheServesUntilExpiry(t *testing.T) {
	cacheTest(t, cacheVersions(0, "X-Own", "1", "Cache-Tag", "hidden", "Keep-Alive", "5"), func(_ *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		c.get().want("v1", "Cache-Status", "Penstock; fwd=miss; stored", "Cache-Tag", "")
		time.Sleep(59 * time.Second)
		c.get().want("v1", "Cache-Status", "Penstock; hit; ttl=1", "Age", "59", "X-Own", "1", "Cache-Tag", "", "Keep-Alive", "")
		time.Sleep(time.Second)
		c.get().want("v2", "Age", "0")
	})
}

func TestCacheHitsShareNoHeaders(t *testing.T) {
	cacheTest(t, cacheVersions(0, "X-Own", "1"), func(_ *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		for range 4 {
			c.get().want("v1", "X-Own", "1").Header()["X-Own"][0] = "changed by middleware further out"
		}
	})
}

func TestCacheKeepsPagesApart(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(t *testing.T, rig *cacheRig) {
		c := rig.instance(middleware.CacheOptions{TTL: time.Minute, Identify: middleware.By(middleware.FromHeader("X-Tenant"), nil)})
		for range 2 {
			for i, url := range []string{"http://a/x", "http://b/x", "http://a/x?q=1", "http://a/x%3Fq=1", "http://a/X"} {
				c.do(t.Context(), http.MethodGet, url).want(fmt.Sprint("v", i+1))
			}
			c.do(t.Context(), http.MethodGet, "http://a/x", "X-Tenant", "acme").want("v6")
		}
		c.do(t.Context(), http.MethodGet, "http://A:80/x").want("v1")
	})
}

func TestCacheCredentials(t *testing.T) {
	for _, header := range []string{"Authorization", "X-Api-Key", "Cookie", "X-Session"} {
		opts := middleware.CacheOptions{TTL: time.Minute, CredentialHeaders: []string{"x-session"}}
		cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
			c := rig.instance(opts)
			c.get(header, "ann").want("v1")
			c.get(header, "ann").want("v2")
			c.get().want("v3")
			c.get().want("v3") // a signed-in client cannot switch the cache off for others
			c.get(header, "bob").want("v4")
		})
		cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
			c := rig.instance(opts)
			c.get().want("v1")
			c.get(header, "ann").want("v2")
			c.get().want("v1")
		})
		cacheTest(t, cacheVersions(0, "Cache-Control", "public"), func(_ *testing.T, rig *cacheRig) {
			c := rig.instance(opts)
			c.get(header, "ann").want("v1")
			c.get(header, "bob").want("v1")
			c.get().want("v1")
		})
	}
}

func TestCachePerCaller(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
		c := rig.instance(middleware.CacheOptions{
			TTL: time.Minute, PerCaller: true, Identify: middleware.By(nil, middleware.FromHeader("X-Caller")),
		})
		for range 2 {
			c.get("Authorization", "a", "X-Caller", "ann").want("v1")
			c.get("Authorization", "b", "X-Caller", "bob").want("v2")
		}
		c.get("Authorization", "unknown").want("v3")
		c.get("Authorization", "stranger").want("v4")
	})
}

func TestCacheConditionsAndRanges(t *testing.T) {
	cacheTest(t, cacheVersions(0, "Last-Modified", "Sat, 01 Jan 2000 00:00:00 GMT"), func(_ *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		c.get("Range", "bytes=0-0").want("v1", "Cache-Status", "Penstock; fwd=bypass")
		tag := c.get().want("v2").Header().Get("Etag")
		c.get("If-None-Match", `"other", `+tag).want("304", "Etag", tag, "Content-Length", "")
		c.get("If-None-Match", `"other"`, "If-Modified-Since", "Sun, 02 Jan 2000 00:00:00 GMT").want("v2")
		c.get("If-Modified-Since", "Sat, 01 Jan 2000 00:00:00 GMT").want("304")
		c.get("If-Modified-Since", "Fri, 31 Dec 1999 00:00:00 GMT").want("v2")
		c.get("Range", "bytes=1-").want("206", "Content-Range", "bytes 1-1/2")
		rig.wantRuns(2)
	})
}

func TestCacheRevalidates(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, run int64) {
		w.Header().Set("Etag", `"one"`)
		w.Header().Set("X-Run", fmt.Sprint(run))
		if r.Header.Get("If-None-Match") == `"one"` {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		middleware.CacheTag(r.Context(), "docs")
		fmt.Fprintf(w, "v%d", run)
	}
	cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		c.get("If-None-Match", `"one"`).want("304") // yet the whole body is stored
		time.Sleep(90 * time.Second)
		c.get().want("v1", "X-Run", "2", "Age", "0", "Cache-Status", "Penstock; fwd=stale; fwd-status=304; stored")
		c.get().want("v1", "X-Run", "2")

		if err := middleware.InvalidateTags(t.Context(), rig.store, "docs"); err != nil {
			t.Fatal(err)
		}
		c.get().want("v3")
	})
}

func TestCacheNeverSharesTheCookieOfA304(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, run int64) {
		w.Header().Set("Etag", `"one"`)
		if r.Header.Get("If-None-Match") != "" {
			w.Header().Set("Set-Cookie", "session=ann")
			w.WriteHeader(http.StatusNotModified)
			return
		}
		fmt.Fprintf(w, "v%d", run)
	}
	cacheTest(t, origin, func(_ *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		c.get()
		time.Sleep(time.Minute)
		c.get().want("v1", "Set-Cookie", "session=ann")
		c.get().want("v3", "Set-Cookie", "")
	})
}

func TestCacheHead(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, _ int64) {
		w.Header().Set("Content-Length", "4")
		if r.Method == http.MethodGet {
			fmt.Fprint(w, "body")
		}
	}
	cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		for range 2 {
			c.do(t.Context(), http.MethodHead, "/page").want("", "Content-Length", "4")
		}
		rig.wantRuns(1)
		tag := c.get().want("body").Header().Get("Etag")
		c.do(t.Context(), http.MethodHead, "/page").want("", "Content-Length", "4", "Etag", tag)
		rig.wantRuns(2)
	})
}

func TestCacheObeysNoCacheOnlyIfAllowed(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
		strict := rig.instance(cacheMinute)
		lenient := rig.instance(middleware.CacheOptions{TTL: time.Minute, AllowNoCache: true})
		for _, directive := range []string{"no-cache", "no-store", "max-age=0"} {
			strict.get("Cache-Control", directive).want("v1")
		}
		lenient.get("Cache-Control", "no-cache").want("v2")
		lenient.get("Cache-Control", "no-store").want("v3")
		lenient.get().want("v2")
	})
}

func TestCacheUnsafeMethodsPurge(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, run int64) {
		w.Header().Set("Location", r.Header.Get("X-Location"))
		switch r.Method {
		case http.MethodPatch:
			w.WriteHeader(http.StatusConflict)
		case http.MethodGet:
			fmt.Fprintf(w, "v%d", run)
		}
	}
	for _, tc := range []struct{ method, target, location, next string }{
		{http.MethodPut, "/page", "", "v3"},
		{http.MethodPost, "/pages", "/page", "v3"},
		{http.MethodPost, "http://other.example/pages", "http://example.com/page", "v1"},
		{http.MethodPatch, "/page", "", "v1"},
		{http.MethodOptions, "/page", "", "v1"},
	} {
		cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
			c := rig.instance(cacheMinute)
			c.get()
			c.do(t.Context(), tc.method, tc.target, "X-Location", tc.location)
			c.get().want(tc.next)
		})
	}
}

func TestCacheNeverStoresARedirectToItself(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, _ int64) {
		if r.TLS == nil {
			http.Redirect(w, r, "https://example.com/page", http.StatusMovedPermanently)
		}
	}
	cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		for range 2 {
			c.do(t.Context(), http.MethodGet, "/moved").want("301")
		}
		rig.wantRuns(1)
		c.get().want("301")
		c.do(t.Context(), http.MethodGet, "https://example.com/page").want("")
	})
}

func TestCacheStoresOnlyTheHandlersHeaders(t *testing.T) {
	cacheTest(t, cacheVersions(0, "Vary", "Accept"), func(t *testing.T, rig *cacheRig) {
		inner := rig.instance(cacheMinute)
		c := cacheInstance{t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Access-Control-Allow-Origin", r.Header.Get("Origin"))
			w.Header().Add("Vary", "Origin")
			inner.ServeHTTP(w, r)
		})}
		for _, origin := range []string{"a", "b"} {
			c.get("Origin", origin).want("v1", "Access-Control-Allow-Origin", origin, "Vary", "Origin Accept")
		}
	})
}

func TestCachePurgeReachesEveryVariantAndCopy(t *testing.T) {
	for name, purge := range map[string]func(context.Context, core.Cache) error{
		"header": func(ctx context.Context, s core.Cache) error { return middleware.InvalidateTags(ctx, s, "b") },
		"route":  func(ctx context.Context, s core.Cache) error { return middleware.InvalidateTags(ctx, s, "route") },
		"url": func(ctx context.Context, s core.Cache) error {
			return middleware.InvalidateURLs(ctx, s, "https://Example.com/page")
		},
	} {
		t.Run(name, func(t *testing.T) {
			cacheTest(t, cacheVersions(0, "Vary", "Accept-Language", "Cache-Tag", "a, b,"), func(t *testing.T, rig *cacheRig) {
				opts := middleware.CacheOptions{TTL: time.Second, StaleWhileRevalidate: time.Minute, StaleIfError: time.Hour, Tags: []string{"route"}}
				one, two := rig.instance(opts), rig.instance(opts)
				one.get("Accept-Language", "de").want("v1")
				two.get("Accept-Language", "fr").want("v2")
				time.Sleep(2 * time.Second)
				if err := purge(t.Context(), rig.store); err != nil {
					t.Fatal(err)
				}
				rig.origin = cacheFailing(0)
				two.get("Accept-Language", "de").want("500")
				one.get("Accept-Language", "fr").want("500")
			})
		})
	}
}

func TestCacheReplacesAValueThatIsNoEntry(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(t *testing.T, rig *cacheRig) {
		err := rig.store.Put(t.Context(), "penstock:cache:::example.com:%2Fpage", core.Item{Value: []byte("junk"), TTL: time.Hour})
		if err != nil {
			t.Fatal(err)
		}
		c := rig.instance(cacheMinute)
		c.get().want("v1")
		c.get().want("v1")
	})
}

func TestCacheJitterSpreadsLifetimes(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(t *testing.T, rig *cacheRig) {
		c := rig.instance(middleware.CacheOptions{TTL: 100 * time.Second, Jitter: 0.5})
		var reloaded []int64
		for _, pause := range []time.Duration{0, 49 * time.Second, 26 * time.Second} {
			time.Sleep(pause)
			for i := range 100 {
				c.do(t.Context(), http.MethodGet, fmt.Sprint("/", i))
			}
			reloaded = append(reloaded, rig.runs.Swap(0))
		}
		if reloaded[1] != 0 || reloaded[2] == 0 || reloaded[2] == 100 {
			t.Errorf("loads at 0, 49 and 75 s: %v", reloaded)
		}
	})
}

func TestCacheTellsTheObserver(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(t *testing.T, rig *cacheRig) {
		outcomes := make(chan string, 10)
		c := rig.instance(middleware.CacheOptions{
			TTL: time.Second, StaleWhileRevalidate: time.Minute,
			Observer: func(_ context.Context, e middleware.Event) { outcomes <- e.Outcome },
		})
		c.get()
		c.get()
		c.get("Upgrade", "websocket")
		time.Sleep(time.Second)
		c.start(1)
		close(outcomes)
		var got []string
		for outcome := range outcomes {
			got = append(got, outcome)
		}
		if slices.Sort(got); strings.Join(got, " ") != "bypass hit miss refreshed stale" {
			t.Errorf("got %v", got)
		}
	})
}

func TestCacheRefusesWrongOptions(t *testing.T) {
	for field, opts := range map[string]middleware.CacheOptions{
		"ttl":                {TTL: 30},
		"stale_if_error":     {StaleIfError: -time.Second},
		"jitter":             {Jitter: math.NaN()},
		"tags":               {Tags: []string{""}},
		"credential_headers": {CredentialHeaders: []string{"a b"}},
		"max_response_size":  {MaxResponseSize: 5 << 20},
		"per_tenant":         {PerTenant: true, PerCaller: true},
		"wait":               {Wait: 2 * time.Hour},
	} {
		if invalid, ok := errors.AsType[*core.InvalidError](opts.Validate()); !ok || invalid.Field != field {
			t.Errorf("%s: got %v", field, invalid)
		}
	}
	rig := newCacheRig(t, nil)
	if err := middleware.InvalidateURLs(t.Context(), rig.store, "/relative"); !errors.Is(err, core.ErrInvalid) {
		t.Errorf("purging a relative URL: got %v", err)
	}
	defer func() {
		if recover() == nil {
			t.Error("a negative TTL did not panic")
		}
	}()
	middleware.Cache(rig.store, -time.Second)
}

func TestCacheMountedTwice(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(t *testing.T, rig *cacheRig) {
		inner := rig.instance(middleware.CacheOptions{TTL: time.Minute, Tags: []string{"inner"}})
		both := cacheInstance{t, middleware.Cache(rig.store, time.Minute)(inner)}
		for range 2 {
			wantStatus(t, both.get().ResponseRecorder, http.StatusOK)
		}
		rig.wantRuns(1)

		if err := middleware.InvalidateTags(t.Context(), rig.store, "inner"); err != nil {
			t.Fatal(err)
		}
		both.get()
		rig.wantRuns(2)
	})
}

package middleware_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/penstock-gateway/penstock/middleware"
)

func cacheFailing(delay time.Duration) cacheOrigin {
	return func(w http.ResponseWriter, _ *http.Request, _ int64) {
		time.Sleep(delay)
		w.WriteHeader(http.StatusInternalServerError)
	}
}

// cacheOnRun uses odd for one run, and usual for the others.
func cacheOnRun(n int64, odd, usual cacheOrigin) cacheOrigin {
	return func(w http.ResponseWriter, r *http.Request, run int64) {
		if run == n {
			odd(w, r, run)
		} else {
			usual(w, r, run)
		}
	}
}

// cacheFaults are the ways in which a run fails, each after a second.
var cacheFaults = map[string]cacheOrigin{
	"500": cacheFailing(time.Second),
	"panic": func(w http.ResponseWriter, _ *http.Request, _ int64) {
		fmt.Fprint(w, "half")
		time.Sleep(time.Second)
		panic("broken")
	},
	"short body": cacheVersions(time.Second, "Content-Length", "100"),
}

func TestCacheLoadsOnceAcrossInstances(t *testing.T) {
	cacheTest(t, cacheVersions(time.Second), func(t *testing.T, rig *cacheRig) {
		began, link := time.Now(), &cacheLink{Cache: rig.store}
		var crowds []cacheCrowd
		for range 4 {
			crowds = append(crowds, rig.instanceOn(link, cacheMinute).start(2500))
		}
		for _, crowd := range crowds {
			crowd.wantAll(t, "v1")
		}
		rig.wantRuns(1)
		if took, waits := time.Since(began), link.waits.Load(); took != time.Second || waits != 3 {
			t.Errorf("took %v with %d waits on the store; want the load's 1s and one for each other instance", took, waits)
		}
	})
}

func TestCacheRenewsTheClaimOfASlowHandler(t *testing.T) {
	cacheTest(t, cacheVersions(8*time.Second), func(t *testing.T, rig *cacheRig) {
		opts := middleware.CacheOptions{TTL: time.Minute, Lock: time.Second}
		first, second := rig.instance(opts).start(5), rig.instance(opts).start(5)
		first.wantAll(t, "v1")
		second.wantAll(t, "v1")
	})
}

func TestCacheWaiterTakesOverFromADeadProcess(t *testing.T) {
	cacheTest(t, cacheOnRun(1, cacheVersions(30*time.Second), cacheVersions(time.Second)), func(t *testing.T, rig *cacheRig) {
		link := &cacheLink{Cache: rig.store}
		dead := rig.instanceOn(link, cacheMinute).start(1)
		link.down.Store(true)
		second, third := rig.instance(cacheMinute).start(50), rig.instance(cacheMinute).start(50)
		second.wantAll(t, "v2")
		third.wantAll(t, "v2")

		link.down.Store(false)
		dead.wantAll(t, "v1")
		rig.instance(cacheMinute).get().want("v2") // the late fill was refused
	})
}

func TestCacheOneWaiterTakesOverFromAFailure(t *testing.T) {
	for name, fault := range cacheFaults {
		t.Run(name, func(t *testing.T) {
			cacheTest(t, cacheOnRun(1, fault, cacheVersions(time.Second)), func(t *testing.T, rig *cacheRig) {
				c := rig.instance(cacheMinute)
				c.start(1)
				near, far := c.start(10), rig.instance(cacheMinute).start(10)
				near.wantAll(t, "v2")
				far.wantAll(t, "v2")
				rig.wantRuns(2)
			})
		})
	}
}

func TestCacheNeverReleasesWaitersOnAFailingOrigin(t *testing.T) {
	cacheTest(t, cacheFailing(3*time.Second), func(t *testing.T, rig *cacheRig) {
		rig.instance(cacheMinute).start(50).want(t, map[string]int{"500": 4, "503": 46})
		if most := rig.mostAtOnce.Load(); most != 1 {
			t.Errorf("%d ran at once", most)
		}
	})
}

func TestCacheWaitRunsOut(t *testing.T) {
	cacheTest(t, cacheOnRun(1, cacheVersions(90*time.Second), cacheVersions(0)), func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		hung := c.start(1)
		c.get().want("503", "Retry-After", "1", "Content-Type", "application/problem+json")
		rig.instance(cacheMinute).get().want("503")
		time.Sleep(time.Minute) // LoadTimeout frees the key
		c.get().want("v2")
		hung.wantAll(t, "v1")
	})
}

func TestCacheStaleIfError(t *testing.T) {
	for name, fault := range cacheFaults {
		t.Run(name, func(t *testing.T) {
			cacheTest(t, cacheOnRun(1, cacheVersions(0), fault), func(t *testing.T, rig *cacheRig) {
				c := rig.instance(middleware.CacheOptions{TTL: time.Second, StaleIfError: time.Minute})
				c.get()
				time.Sleep(time.Second)
				c.start(20).wantAll(t, "v1")
				rig.wantRuns(3) // the fill, the failure and one takeover

				time.Sleep(time.Minute)
				if got := c.get().summary(); got == "v1" {
					t.Error("the copy was served past stale-if-error")
				}
			})
		})
	}
}

func TestCacheUnstorableAnswersRunSideBySide(t *testing.T) {
	tooManyTags := make([]string, 300)
	for i := range tooManyTags {
		tooManyTags[i] = fmt.Sprint(i)
	}
	for name, origin := range map[string]cacheOrigin{
		"private":  cacheVersions(time.Second, "Cache-Control", "private"),
		"no-store": cacheVersions(time.Second, "Cache-Control", "no-store"),
		"cookie":   cacheVersions(time.Second, "Set-Cookie", "a=b", "Cache-Control", "public"),
		"vary":     cacheVersions(time.Second, "Vary", "*"),
		"tags":     cacheVersions(time.Second, "Cache-Tag", strings.Join(tooManyTags, ",")),
		"spelling": func(w http.ResponseWriter, r *http.Request, run int64) {
			h := map[string][]string(w.Header())
			h["cache-control"] = []string{"private"}
			cacheVersions(time.Second)(w, r, run)
		},
		"large": func(w http.ResponseWriter, r *http.Request, run int64) {
			cacheVersions(time.Second)(w, r, run)
			fmt.Fprint(w, "-and-more")
		},
	} {
		t.Run(name, func(t *testing.T) {
			cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
				opts, began := middleware.CacheOptions{TTL: time.Minute, MaxResponseSize: 4}, time.Now()
				near, far := rig.instance(opts).start(10), rig.instance(opts).start(10)
				bodies := map[string]bool{}
				for range 10 {
					bodies[(<-near).summary()], bodies[(<-far).summary()] = true, true
				}
				if took := time.Since(began); len(bodies) != 20 || took != 2*time.Second {
					t.Errorf("%d different answers in %v, want 20 in 2s", len(bodies), took)
				}

				time.Sleep(5 * time.Second) // the marker is forgotten
				rig.origin = cacheVersions(time.Second)
				rig.instance(opts).start(10).wantAll(t, "v21")
			})
		})
	}
}

func TestCacheWaitersGetTheirOwnVariant(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, _ int64) {
		time.Sleep(time.Second)
		w.Header().Set("Vary", "Accept-Language")
		fmt.Fprint(w, r.Header.Values("Accept-Language"))
		r.Header.Del("Accept-Language") // must not change what the entry is stored for
	}
	cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		for range 2 {
			de, fr, none := c.start(10, "Accept-Language", "de"), c.start(10, "Accept-Language", "fr"), c.start(10)
			de.wantAll(t, "[de]")
			fr.wantAll(t, "[fr]")
			none.wantAll(t, "[]")
		}
		rig.wantRuns(3)
	})
}

func TestCacheFillOutlivesItsClient(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, _ int64) {
		fmt.Fprint(w, "first half, ")
		w.(http.Flusher).Flush()
		select {
		case <-r.Context().Done():
		case <-time.After(2 * time.Second):
			fmt.Fprint(w, "second half")
		}
	}
	cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		ctx, hangUp := context.WithCancel(t.Context())
		go c.do(ctx, http.MethodGet, "/page")
		time.Sleep(time.Second)
		crowd := c.start(10)
		hangUp()
		crowd.wantAll(t, "first half, second half")
		rig.wantRuns(1)

		// A deadline does reach the handler, and what that cuts short is not stored.
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		c.do(ctx, http.MethodGet, "/other").want("first half, ")
		c.do(t.Context(), http.MethodGet, "/other").want("first half, second half")
	})
}

func TestCacheWaitersOutliveTheOneThatWaitsOnTheStore(t *testing.T) {
	cacheTest(t, cacheVersions(3*time.Second), func(t *testing.T, rig *cacheRig) {
		rig.instance(cacheMinute).start(1)
		c := rig.instance(cacheMinute)
		ctx, hangUp := context.WithCancel(t.Context())
		go c.do(ctx, http.MethodGet, "/page")
		synctest.Wait()
		crowd := c.start(10)
		hangUp()
		crowd.wantAll(t, "v1")
	})
}

func TestCachePurgeBeatsAFillInFlight(t *testing.T) {
	opts := middleware.CacheOptions{TTL: time.Minute, StaleWhileRevalidate: time.Minute}
	for _, tag := range []string{"news", "penstock:url:example.com/page"} {
		for _, refreshing := range []bool{false, true} {
			cacheTest(t, cacheVersions(time.Second, "Cache-Tag", "news"), func(t *testing.T, rig *cacheRig) {
				c, fresh := rig.instance(opts), "v2"
				if refreshing {
					c.get()
					time.Sleep(time.Minute)
					fresh = "v3"
				}
				c.start(1)
				if err := middleware.InvalidateTags(t.Context(), rig.store, tag); err != nil {
					t.Fatal(err)
				}
				near, far := c.start(5), rig.instance(opts).start(5)
				near.wantAll(t, fresh)
				far.wantAll(t, fresh)
				c.get().want(fresh)
			})
		}
	}
}

func TestCachePurgeBeatsAFillWhoseReplyIsLate(t *testing.T) {
	cacheTest(t, cacheVersions(0, "Cache-Tag", "news"), func(t *testing.T, rig *cacheRig) {
		link := &cacheLink{Cache: rig.store, afterFill: sync.OnceFunc(func() { time.Sleep(time.Second / 2) })}
		c := rig.instanceOn(link, cacheMinute)
		c.start(1)
		if err := middleware.InvalidateTags(t.Context(), rig.store, "news"); err != nil {
			t.Fatal(err)
		}
		c.get().want("v2")
	})
}

func TestCacheStaleWhileRevalidate(t *testing.T) {
	cacheTest(t, cacheVersions(time.Second), func(t *testing.T, rig *cacheRig) {
		opts := middleware.CacheOptions{TTL: time.Second, StaleWhileRevalidate: 3 * time.Second}
		c := rig.instance(opts)
		c.get()
		time.Sleep(2 * time.Second)

		ctx, hangUp := context.WithCancel(t.Context())
		c.do(ctx, http.MethodGet, "/page").want("v1", "Cache-Status", "Penstock; hit; ttl=-1")
		hangUp()
		rig.instance(opts).start(20).wantAll(t, "v1")
		time.Sleep(1500 * time.Millisecond)
		c.get().want("v2")
		rig.wantRuns(2)

		rig.origin = cacheFailing(0)
		time.Sleep(4 * time.Second)
		c.get().want("500")
	})
}

func TestCacheFailedRefreshFreesTheKey(t *testing.T) {
	faults := map[string]cacheOrigin{"hang": func(_ http.ResponseWriter, r *http.Request, _ int64) { <-r.Context().Done() }}
	for name, fault := range cacheFaults {
		faults[name] = fault
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			cacheTest(t, cacheOnRun(2, fault, cacheVersions(0)), func(t *testing.T, rig *cacheRig) {
				c := rig.instance(middleware.CacheOptions{TTL: time.Second, StaleWhileRevalidate: time.Hour, LoadTimeout: 2 * time.Second})
				for range 3 {
					c.get().want("v1")
					time.Sleep(3 * time.Second)
				}
				c.start(1).wantAll(t, "v3")
			})
		})
	}
}

func TestCacheRefreshKeepsItsRouteAndTenant(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, run int64) {
		time.Sleep(time.Second)
		tenant, _ := middleware.Identity(r.Context())
		fmt.Fprint(w, tenant, " ", chi.URLParam(r, "id"), " ", r.PathValue("id"), " ", run)
	}
	cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
		router := chi.NewRouter()
		router.Use(middleware.Identify(func(*http.Request) (string, string) { return "acme", "" }))
		router.Handle("/items/{id}", rig.instance(middleware.CacheOptions{TTL: time.Minute, StaleWhileRevalidate: time.Minute}))
		router.Get("/other/{id}", func(http.ResponseWriter, *http.Request) {})
		c := cacheInstance{t, router}

		c.do(t.Context(), http.MethodGet, "/items/7")
		time.Sleep(time.Minute)
		c.do(t.Context(), http.MethodGet, "/items/7").want("acme 7 7 1")
		c.do(t.Context(), http.MethodGet, "/other/8") // reuses chi's pooled context
		time.Sleep(2 * time.Second)
		c.do(t.Context(), http.MethodGet, "/items/7").want("acme 7 7 2")
	})
}

func TestCacheForegroundRefresh(t *testing.T) {
	cacheTest(t, cacheVersions(time.Second), func(t *testing.T, rig *cacheRig) {
		c := rig.instance(middleware.CacheOptions{TTL: time.Second, StaleWhileRevalidate: time.Minute, ForegroundRefresh: true})
		c.get()
		time.Sleep(time.Second)
		c.start(10).want(t, map[string]int{"v1": 9, "v2": 1})
	})
}

func TestCacheOutage(t *testing.T) {
	for _, silent := range []bool{false, true} {
		cacheTest(t, cacheVersions(time.Second), func(t *testing.T, rig *cacheRig) {
			link := &cacheLink{Cache: rig.store}
			link.down.Store(true)
			link.silent.Store(silent)
			c := rig.instanceOn(link, cacheMinute)
			first := c.start(1)
			for rig.runs.Load() == 0 {
				time.Sleep(300 * time.Millisecond)
			}
			// These came after the first load began, which may predate a purge.
			c.start(100).wantAll(t, "v2")
			first.wantAll(t, "v1")
			if most := rig.mostAtOnce.Load(); most != 1 {
				t.Errorf("%d ran at once", most)
			}

			link.down.Store(false)
			link.silent.Store(false)
			c.get().want("v3")
			c.get().want("v3")
		})
	}
}

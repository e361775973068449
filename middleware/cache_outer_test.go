package middleware_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/middleware"
)

// A lazyWriter changes the header as it leaves, as session libraries do.
type lazyWriter struct {
	http.ResponseWriter
	commit func(http.Header)
}

func (w *lazyWriter) begin() {
	if w.commit != nil {
		w.commit(w.Header())
		w.commit = nil
	}
}

func (w *lazyWriter) WriteHeader(status int)      { w.begin(); w.ResponseWriter.WriteHeader(status) }
func (w *lazyWriter) Write(p []byte) (int, error) { w.begin(); return w.ResponseWriter.Write(p) }
func (w *lazyWriter) Flush()                      { w.begin() }

// A heldWriter keeps an answer until it is flushed, as compression does.
type heldWriter struct {
	http.ResponseWriter
	body []byte
}

func (*heldWriter) WriteHeader(int) {}

func (w *heldWriter) Write(p []byte) (int, error) {
	w.body = append(w.body, p...)
	return len(p), nil
}

func (w *heldWriter) Flush() {
	_, _ = w.ResponseWriter.Write(w.body)
	w.body = nil
}

// cacheOuters are the ways in which outer middleware sets a header.
var cacheOuters = map[string]func(next cacheInstance, set func(http.Header)) cacheInstance{
	"before": func(next cacheInstance, set func(http.Header)) cacheInstance {
		return cacheInstance{next.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			set(w.Header())
			next.ServeHTTP(w, r)
		})}
	},
	"lazily": func(next cacheInstance, set func(http.Header)) cacheInstance {
		return cacheInstance{next.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			next.ServeHTTP(&lazyWriter{w, set}, r)
		})}
	},
	"outside compression": func(next cacheInstance, set func(http.Header)) cacheInstance {
		return cacheInstance{next.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Add("Vary", "Accept-Encoding")
			held := &heldWriter{ResponseWriter: &lazyWriter{w, set}}
			next.ServeHTTP(held, r)
			held.Flush()
		})}
	},
	"outside a TimeoutHandler": func(next cacheInstance, set func(http.Header)) cacheInstance {
		return cacheInstance{next.t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			set(w.Header())
			timeLimited(timeLimited(next)).ServeHTTP(w, r)
		})}
	},
}

func timeLimited(next cacheInstance) cacheInstance {
	return cacheInstance{next.t, http.TimeoutHandler(next, time.Minute, "")}
}

func TestCacheSharesNothingThatOuterMiddlewareForbids(t *testing.T) {
	streaming := func(w http.ResponseWriter, _ *http.Request, run int64) {
		fmt.Fprint(w, "v")
		_ = http.NewResponseController(w).Flush()
		time.Sleep(time.Second)
		fmt.Fprint(w, run)
	}
	oneByte := func(w http.ResponseWriter, _ *http.Request, run int64) { fmt.Fprint(w, run) }
	for name, outer := range cacheOuters {
		cacheTest(t, oneByte, func(_ *testing.T, rig *cacheRig) {
			c := outer(rig.instance(cacheMinute), func(h http.Header) { h.Set("Set-Cookie", "cart=1") })
			c.get().want("1")
			c.get().want("2")
		})
		for _, header := range [][2]string{{"Set-Cookie", "cart=1"}, {"Cache-Control", "private"}, {"Vary", "*"}, {"CDN-Cache-Control", "no-store"}} {
			t.Run(name+" "+header[0], func(t *testing.T) {
				for _, origin := range []cacheOrigin{cacheVersions(time.Second), streaming} {
					cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
						// For a tenant the cache itself sends private, which must not hide that of another.
						inner := rig.instance(middleware.CacheOptions{TTL: time.Minute, Identify: cacheByHeaders})
						c := outer(inner, func(h http.Header) { h.Set(header[0], header[1]) })
						c.start(3, "X-Org", "acme").want(t, map[string]int{"v1": 1, "v2": 1, "v3": 1})
						c.get("X-Org", "acme").want("v4")
					})
				}
			})
		}
	}
}

func TestCacheVariesByWhatOuterMiddlewareNames(t *testing.T) {
	for name, outer := range cacheOuters {
		t.Run(name, func(t *testing.T) {
			cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
				inner := rig.instance(middleware.CacheOptions{TTL: time.Minute, Identify: cacheByHeaders})
				c := outer(inner, func(h http.Header) { h.Add("Vary", "Accept-Language") })
				for range 2 {
					c.get("X-Org", "acme", "Accept-Language", "de").want("v1")
					c.get("X-Org", "acme", "Accept-Language", "fr").want("v2")
				}
			})
		})
	}
}

func TestCacheStoresNothingForASessionThatATimeoutHandlerHides(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
		inner := cacheOuters["lazily"](timeLimited(rig.instance(cacheMinute)), func(h http.Header) { h.Set("Set-Cookie", "cart=1") })
		c := cacheOuters["before"](inner, func(h http.Header) { h.Add("Vary", "Cookie") })
		c.get().want("v1")
		c.get().want("v2")
	})
}

func TestCacheInsideATimeoutHandlerStoresThePageOfAClientThatLeft(t *testing.T) {
	cacheTest(t, cacheVersions(2*time.Second), func(t *testing.T, rig *cacheRig) {
		c := cacheOuters["lazily"](timeLimited(rig.instance(cacheMinute)), nil)
		ctx, hangUp := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, hangUp)
		c.do(ctx, http.MethodGet, "/page")
		c.start(3).wantAll(t, "v1")
	})
}

func TestCacheInsideATimeoutHandlerKeepsTheStalePageOfAClientThatLeft(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(t *testing.T, rig *cacheRig) {
		inner := rig.instance(middleware.CacheOptions{TTL: time.Minute, StaleWhileRevalidate: time.Hour})
		c := timeLimited(cacheInstance{t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			inner.ServeHTTP(w, r)
		})})
		c.get().want("v1")
		time.Sleep(time.Minute)
		ctx, hangUp := context.WithCancel(t.Context())
		hangUp()
		c.do(ctx, http.MethodGet, "/page")
		time.Sleep(time.Second)
		c.get().want("v1")
		c.get().want("v2")
	})
}

func TestCacheIsNotWidenedByOuterMiddleware(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
		c := cacheOuters["before"](rig.instance(cacheMinute), func(h http.Header) { h.Set("Cache-Control", "public, max-age=3600") })
		c.get().want("v1")
		c.get("Cookie", "session=ann").want("v2")
		time.Sleep(time.Minute)
		c.get().want("v3")
	})
}

func TestCacheRefreshKeepsNothingThatOuterMiddlewareForbids(t *testing.T) {
	for name, outer := range cacheOuters {
		t.Run(name, func(t *testing.T) {
			cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
				inner := rig.instance(middleware.CacheOptions{TTL: time.Second, StaleWhileRevalidate: time.Minute})
				inner.get().want("v1")
				time.Sleep(time.Second)
				outer(inner, func(h http.Header) { h.Set("Set-Cookie", "cart=2") }).get()
				synctest.Wait()
				inner.get().want("v3")
			})
		})
	}
}

func TestCacheServesTheStaleCopyIfARefreshInTheRequestFails(t *testing.T) {
	cacheTest(t, cacheVersions(0), func(_ *testing.T, rig *cacheRig) {
		c := cacheOuters["lazily"](rig.instance(middleware.CacheOptions{TTL: time.Second, StaleWhileRevalidate: time.Minute}), nil)
		c.get().want("v1")
		time.Sleep(time.Second)
		rig.origin = cacheFailing(0)
		c.get().want("v1")
		rig.wantRuns(2)
	})
}

func TestCacheLeavesAnUnwrittenAnswerToTheFramework(t *testing.T) {
	var kept http.ResponseWriter
	cacheTest(t, func(w http.ResponseWriter, _ *http.Request, _ int64) { kept = w }, func(t *testing.T, rig *cacheRig) {
		inner := rig.instance(cacheMinute)
		c := cacheInstance{t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			inner.ServeHTTP(&lazyWriter{ResponseWriter: w}, r)
			http.Error(kept, "pay first", http.StatusPaymentRequired)
		})}
		for range 2 {
			c.get().want("402", "X-Content-Type-Options", "nosniff")
		}
		rig.wantRuns(2)
	})
}

// A pooledContext answers to the key by which a *gin.Context finds itself.
type pooledContext struct{ context.Context }

func (c pooledContext) Value(key any) any {
	if key == "_gin-gonic/gin/contextkey" {
		return c
	}
	return c.Context.Value(key)
}

func TestValuesRefreshWithinTheCallForAPooledContext(t *testing.T) {
	cacheTest(t, nil, func(t *testing.T, rig *cacheRig) {
		values := middleware.NewValues[int](rig.store, middleware.ValueOptions{TTL: time.Second, StaleWhileRevalidate: time.Minute})
		for want := range 2 {
			got, err := values.GetOrCreate(pooledContext{t.Context()}, "n", func(context.Context) (int, error) { return want, nil })
			if got != want || err != nil {
				t.Errorf("got %d, %v; want %d", got, err, want)
			}
			time.Sleep(time.Second)
		}
	})
}

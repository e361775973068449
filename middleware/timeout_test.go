package middleware_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	chimiddleware "github.com/go-chi/chi/v5/middleware"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

// A tardyContext ends a moment after its deadline, as any does on a real clock.
type tardyContext struct{ context.Context }

func (c tardyContext) Deadline() (time.Time, bool) {
	deadline, ok := c.Context.Deadline()
	return deadline.Add(-time.Millisecond), ok
}

// timingOut sends a 504 for a handler that is silent when a second has passed.
func timingOut(next http.Handler) http.Handler {
	return chimiddleware.Timeout(time.Second)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(tardyContext{r.Context()}))
	}))
}

func giveUp(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Stage", "charging")
	<-r.Context().Done()
}

func TestAHandlerThatGivesUpAtATimeoutHasNotAnswered200(t *testing.T) {
	for _, name := range []string{"idempotency", "cache", "limit"} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := newStore(t)
				m, method := middleware.Idempotency(store), http.MethodPost
				switch name {
				case "cache":
					m, method = middleware.Cache(store, time.Minute), http.MethodGet
				case "limit":
					m = middleware.LimitWith(store, middleware.LimitOptions{
						Policy: "api", Limits: []core.Limit{{Limit: 10, Period: time.Minute, Unit: "tokens"}},
						UsageHeaders: map[string]string{"tokens": "X-Tokens"},
					})
				}
				w := send(timingOut(m(http.HandlerFunc(giveUp))), request(method, "/", "", "Idempotency-Key", "k"))
				wantStatus(t, w, http.StatusGatewayTimeout)
				wantHeader(t, w, "X-Stage", "charging")
			})
		})
	}
}

// An opaqueWriter is that of outer middleware which the cache knows nothing of, such as a session's.
type opaqueWriter struct{ http.ResponseWriter }

func TestATimeoutDoesNotReleaseTheWaitersOfAPage(t *testing.T) {
	origin := func(w http.ResponseWriter, r *http.Request, run int64) {
		if run == 1 {
			giveUp(w, r)
			return
		}
		cacheVersions(time.Second)(w, r, run)
	}
	cacheTest(t, origin, func(t *testing.T, rig *cacheRig) {
		c := rig.instance(cacheMinute)
		first := cacheInstance{t, timingOut(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			c.ServeHTTP(opaqueWriter{w}, r)
		}))}.start(1)
		c.start(10).wantAll(t, "v2")
		first.wantAll(t, "504")
	})
}

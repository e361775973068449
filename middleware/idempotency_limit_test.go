package middleware_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

func monthlyQuota(store core.Limiter, n int64) func(http.Handler) http.Handler {
	limits := []core.Limit{{Name: "month", Limit: n, Calendar: core.Month}}
	return middleware.LimitWith(store, middleware.LimitOptions{Policy: "api", Limits: limits, Logger: silent})
}

// behindQuota mounts o as the manual does, and once more without idempotency.
func (o *orders) behindQuota(store *engine.Engine, n int64, opts idemOptions) http.Handler {
	r := chi.NewRouter()
	r.Use(recovering, middleware.Identify(byHeader), monthlyQuota(store, n))
	r.With(middleware.IdempotencyWith(store, opts)).Post("/orders", o.ServeHTTP)
	r.Post("/plain", o.ServeHTTP)
	return r
}

// obey waits for as long as a 429 says.
func obey(t *testing.T, w *httptest.ResponseRecorder) {
	t.Helper()
	wantProblem(t, w, problem.LimitExceeded)
	seconds, _ := strconv.Atoi(w.Header().Get("Retry-After"))
	time.Sleep(time.Duration(seconds) * time.Second)
}

func TestRetryIsReplayedPastASpentQuota(t *testing.T) {
	var o orders
	h := o.behindQuota(newStore(t), 1, idemOptions{})
	wantRun(t, post(h, "k", "{}", "Api-Key", "ann"), firstRun)
	wantReplay(t, post(h, "k", "{}", "Api-Key", "ann"), firstRun)

	for name, w := range map[string]*httptest.ResponseRecorder{
		"another key":       post(h, "new", "{}", "Api-Key", "ann"),
		"another body":      post(h, "k", "[]", "Api-Key", "ann"),
		"other credentials": post(h, "k", "{}", "Api-Key", "bob"),
		"another route":     send(h, request("POST", "/plain", "{}", "Idempotency-Key", "k", "Api-Key", "ann")),
	} {
		t.Run(name, func(t *testing.T) { wantProblem(t, w, problem.LimitExceeded) })
	}
	o.wantRuns(t, 1)
}

func TestSpentQuotaKnowsTheRoutesOptions(t *testing.T) {
	for _, key := range []middleware.KeySource{middleware.KeyFromHeader("X-Order"), middleware.KeyFromJSON("/id")} {
		h := new(orders).behindQuota(newStore(t), 1, idemOptions{Key: key, CredentialHeaders: []string{"X-Shop"}})
		order := func(shop string) *httptest.ResponseRecorder {
			return send(h, request("POST", "/orders", `{"id":7}`, "X-Order", "7", "X-Shop", shop))
		}
		wantRun(t, order("a"), firstRun)
		wantReplay(t, order("a"), firstRun)
		wantProblem(t, order("b"), problem.LimitExceeded)
	}
}

func TestSpentQuotaTellsOfOpenAttempts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := orders{first: func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second); panic("boom") }}
		h := o.behindQuota(newStore(t), 1, idemOptions{})
		first := startPost(h)
		wantProblem(t, post(h, "k", ""), problem.InProgress)
		first()
		wantProblem(t, post(h, "k", ""), problem.OutcomeUnknown)

		o = orders{first: func(http.ResponseWriter, *http.Request) { panic("boom") }}
		h = o.behindQuota(newStore(t), 1, idemOptions{OnUnknown: core.Retry})
		post(h, "k", "")
		retry := post(h, "k", "")
		if wantProblem(t, retry, problem.OutcomeUnknown); retry.Header().Get("Retry-After") == "" {
			t.Error("the client is not told when it can take over")
		}
		o.wantRuns(t, 1)
	})
}

func TestBlockedTenantGetsNoReplay(t *testing.T) {
	store := newStore(t, engine.WithTenants(core.Tenant{Name: "banned", Blocked: true}))
	var o orders
	wantRun(t, post(o.behind(store, idemOptions{}), "k", "", "X-Tenant", "banned"), firstRun)
	wantProblem(t, post(o.behindQuota(store, 1, idemOptions{}), "k", "", "X-Tenant", "banned"), problem.Blocked)
}

func TestLimitInsideIdempotencyFreesTheKey(t *testing.T) {
	store := newStore(t)
	h := middleware.Idempotency(store)(monthlyQuota(store, 1)(new(orders)))
	wantRun(t, post(h, "a", ""), firstRun)
	for range 2 {
		wantProblem(t, post(h, "b", ""), problem.LimitExceeded)
	}
}

// lateInTheMonth spares the engine's upkeep most of a month of ticks.
func lateInTheMonth() { time.Sleep(31*24*time.Hour - 2*time.Hour) }

func TestRecordOutlivesRetryAfter(t *testing.T) {
	t.Run("a record that the limit may not replay", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			lateInTheMonth()
			h := new(orders).behindQuota(newStore(t), 2, idemOptions{NoFingerprint: true, Retention: time.Minute})
			wantRun(t, post(h, "k", ""), firstRun)
			post(h, "the last one", "")
			obey(t, post(h, "k", ""))
			wantReplay(t, post(h, "k", ""), firstRun)
		})
	})
	t.Run("a record that the limit cannot find", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			lateInTheMonth()
			h := monthlyQuota(newStore(t), 1)(new(orders).behind(newStore(t), idemOptions{Retention: time.Minute}))
			wantRun(t, post(h, "k", ""), firstRun)
			obey(t, post(h, "k", ""))
			wantReplay(t, post(h, "k", ""), firstRun)
		})
	})
}

// brokenRecords counts limits, but cannot be asked about records.
type brokenRecords struct {
	core.Limiter
	core.Replays
}

func TestShortRetryAfterWhileTheRecordCannotBeKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &flakyStore{engine: newStore(t)}
		link.set(flakyDown)
		h := monthlyQuota(brokenRecords{link.engine, link}, 1)(new(orders))
		post(h, "k", "")
		wantHeader(t, post(h, "k", ""), "Retry-After", "60")
	})
}

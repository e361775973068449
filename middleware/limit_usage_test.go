package middleware_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

func TestEstimateIsCorrected(t *testing.T) {
	limits := []core.Limit{{Name: "calls", Limit: 100, Period: time.Hour}, {Name: "tokens", Unit: "tokens", Limit: 1000, Period: time.Hour}}
	for name, c := range map[string]struct {
		handler       http.HandlerFunc
		calls, tokens int64 // what remains
	}{
		"not at all": {emptyHandler, 99, 900},
		"downwards":  {func(_ http.ResponseWriter, r *http.Request) { middleware.ReportUsage(r.Context(), "tokens", 30) }, 99, 970},
		"into debt":  {func(_ http.ResponseWriter, r *http.Request) { middleware.ReportUsage(r.Context(), "tokens", 5000) }, 99, 0},
		"cost":       {func(_ http.ResponseWriter, r *http.Request) { middleware.ReportUsage(r.Context(), "", 0) }, 100, 900},
		"by header":  {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Tokens", "250") }, 99, 750},
		"by trailer": {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(http.TrailerPrefix+"X-Tokens", "0") }, 99, 1000},
		"bad header": {func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Tokens", "-5") }, 99, 900},
		"before a panic": {func(_ http.ResponseWriter, r *http.Request) {
			middleware.ReportUsage(r.Context(), "tokens", 400)
			panic("boom")
		}, 99, 600},
	} {
		t.Run(name, func(t *testing.T) {
			store := newStore(t)
			visit(recovering(limited(store, limitOptions{
				Limits:       limits,
				Units:        func(*http.Request) map[string]int64 { return map[string]int64{"tokens": 100} },
				UsageHeaders: map[string]string{"tokens": "x-tokens"},
			}, c.handler)), "X-Tenant", "acme")

			usage, err := store.Usage(t.Context(), core.Subject{Policy: "api", Limits: limits, Tenant: "acme"})
			if err != nil || usage.Limits[0].Remaining != c.calls || usage.Limits[1].Remaining != c.tokens {
				t.Errorf("got %+v, %v", usage, err)
			}
		})
	}
}

func TestUsageNeedsNoEstimate(t *testing.T) {
	store := newStore(t, engine.WithPolicies(core.Policy{Name: "api", Limits: []core.Limit{{Name: "llm", Unit: "tokens", Limit: 100, Period: time.Hour}}}))
	spend := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { middleware.ReportUsage(r.Context(), "tokens", 40) })
	wantAdmitted(t, 3, middleware.Limit(store, "api")(spend), 5, 0)
}

func TestDryRunCorrectsOnlyWhatWasCharged(t *testing.T) {
	spend := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { middleware.ReportUsage(r.Context(), "tokens", 10) })
	for _, c := range []struct {
		option, limit, inline bool // where the dry run is, and where the limits are
		used                  int64
	}{
		{option: true, inline: true, used: 10},
		{option: true, used: 10},
		{limit: true, inline: true, used: 30},
		{limit: true, used: 30},
		{option: true, limit: true, inline: true, used: 30},
	} {
		limits := []core.Limit{
			{Name: "calls", Limit: 1, Period: time.Hour, DryRun: c.limit},
			{Name: "tokens", Unit: "tokens", Limit: 100, Period: time.Hour},
		}
		store, opts := newStore(t, engine.WithPolicies(core.Policy{Name: "api", Limits: limits})), limitOptions{DryRun: c.option}
		if c.inline {
			opts.Limits = limits
		}
		wantAdmitted(t, 3, limited(store, opts, spend), 3, 0, "X-Tenant", "acme")

		usage, err := store.Usage(t.Context(), core.Subject{Policy: "api", Limits: opts.Limits, Tenant: "acme"})
		if err != nil || usage.Limits[1].Remaining != 100-c.used {
			t.Errorf("%+v: got %+v, %v", c, usage, err)
		}
	}
}

func TestUnitsAreChargedOnlyForARun(t *testing.T) {
	limits := []core.Limit{{Name: "calls", Limit: 100, Period: time.Hour}, {Name: "tokens", Unit: "tokens", Limit: 1000, Period: time.Hour}}
	spend := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Tokens", "250") })
	once := func(s *engine.Engine) http.Handler { return middleware.Idempotency(s)(spend) }
	for name, c := range map[string]struct {
		method, secondKey, secondBody, chargeID string
		inner                                   func(*engine.Engine) http.Handler
		calls, tokens                           int64 // used by two requests
	}{
		"two runs":      {method: "POST", secondKey: "other", inner: once, calls: 2, tokens: 500},
		"replay":        {method: "POST", secondKey: "k", inner: once, calls: 2, tokens: 250},
		"key reused":    {method: "POST", secondKey: "k", secondBody: "other", inner: once, calls: 2, tokens: 250},
		"key malformed": {method: "POST", inner: once, calls: 2, tokens: 250},
		"replay under one charge ID": {method: "POST", secondKey: "k", chargeID: "id", calls: 1, tokens: 100,
			inner: func(s *engine.Engine) http.Handler { return middleware.Idempotency(s)(emptyHandler) }},
		"cache hit": {method: "GET", calls: 2, tokens: 250,
			inner: func(s *engine.Engine) http.Handler { return middleware.Cache(s, time.Minute)(spend) }},
		"stale copy": {method: "GET", calls: 2, tokens: 250, inner: func(s *engine.Engine) http.Handler {
			report := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { middleware.ReportUsage(r.Context(), "tokens", 250) })
			cached := middleware.CacheWith(s, middleware.CacheOptions{TTL: time.Second, StaleWhileRevalidate: time.Minute})(report)
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				cached.ServeHTTP(w, r)
				synctest.Wait() // the refresh ends before the charge is corrected
			})
		}},
		"inner limit": {method: "GET", calls: 2, tokens: 250, inner: func(s *engine.Engine) http.Handler {
			return middleware.LimitWith(s, limitOptions{Policy: "inner", Limits: []core.Limit{{Limit: 1, Period: time.Hour}}})(spend)
		}},
		"never sent": {method: "GET", calls: 2, inner: func(*engine.Engine) http.Handler {
			return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { middleware.NotRun(r.Context()) })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				store := newStore(t)
				h := limited(store, limitOptions{
					Limits:       limits,
					Units:        func(*http.Request) map[string]int64 { return map[string]int64{"tokens": 100} },
					UsageHeaders: map[string]string{"tokens": "X-Tokens"},
					ChargeID:     func(*http.Request) string { return c.chargeID },
				}, c.inner(store))
				send(h, request(c.method, "/", "", "X-Tenant", "acme", "Idempotency-Key", "k"))
				time.Sleep(2 * time.Second)
				send(h, request(c.method, "/", c.secondBody, "X-Tenant", "acme", "Idempotency-Key", c.secondKey))

				usage, err := store.Usage(t.Context(), core.Subject{Policy: "api", Limits: limits, Tenant: "acme"})
				if err != nil || usage.Limits[0].Used != c.calls || usage.Limits[1].Used != c.tokens {
					t.Errorf("got %+v, %v; want %d calls and %d tokens", usage, err, c.calls, c.tokens)
				}
			})
		})
	}
}

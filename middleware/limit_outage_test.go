package middleware_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

func TestAnOutageGoesOnFromTheLastReport(t *testing.T) {
	for _, l := range []core.Limit{
		{Period: time.Hour}, {Calendar: core.Month},
		{Algorithm: core.SlidingWindow, Period: time.Hour}, {Algorithm: core.TokenBucket, Period: time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			l.Name, l.Limit = "quota", 4
			link := &flakyStore{engine: newStore(t,
				engine.WithPolicies(core.Policy{
					Name:   "api",
					Limits: []core.Limit{l, {Name: "user", Limit: 6, Period: time.Hour, Per: core.PerCaller}},
					Plans:  map[string]core.Plan{"pro": {"quota": {Limit: 10}}},
				}),
				engine.WithTenants(core.Tenant{Name: "pro", Plan: "pro"}, core.Tenant{Name: "banned", Blocked: true}, core.Tenant{Name: "staff", Exempt: true}))}
			h := limited(link, limitOptions{}, emptyHandler)
			wantAdmitted(t, 4, h, 4, 0, "X-Tenant", "spent")
			wantAdmitted(t, 1, h, 1, 0, "X-Tenant", "begun")
			wantAdmitted(t, 2, h, 2, 0, "X-Tenant", "pro", "X-Caller", "ann")
			visit(h, "X-Tenant", "banned")
			visit(h, "X-Tenant", "staff")

			link.set(flakyDown)
			h = limited(link, limitOptions{}, emptyHandler) // another route, or a reload
			wantAdmitted(t, 0, h, 9, 0, "X-Tenant", "spent", "X-Caller", "new")
			wantAdmitted(t, 3, h, 9, 0, "X-Tenant", "begun")
			wantAdmitted(t, 4, h, 9, 0, "X-Tenant", "pro", "X-Caller", "ann")
			wantAdmitted(t, 4, h, 9, 0, "X-Tenant", "pro", "X-Caller", "bob")
			wantAdmitted(t, 4, h, 9, 0, "X-Tenant", "never seen")
			wantAdmitted(t, 9, h, 9, 0, "X-Tenant", "staff")
			wantProblem(t, visit(h, "X-Tenant", "banned"), problem.Blocked)
		})
	}
}

func TestFallbackCountsThoseWhoWereNotSpent(t *testing.T) {
	link := &flakyStore{engine: newStore(t)}
	h := limited(link, limitOptions{Limits: hourly(2), Fallback: hourly(5)}, emptyHandler)
	wantAdmitted(t, 2, h, 10, 0, "X-Tenant", "spent")
	wantAdmitted(t, 1, h, 1, 0, "X-Tenant", "begun")
	link.set(flakyDown)
	wantAdmitted(t, 0, h, 10, 0, "X-Tenant", "spent")
	wantAdmitted(t, 5, h, 10, 0, "X-Tenant", "begun")
}

func TestAPolicyIsAssumedUntilItIsReported(t *testing.T) {
	link := &flakyStore{engine: newStore(t, engine.WithPolicies(core.Policy{Name: "api", Limits: hourly(4)}))}
	h := limited(link, limitOptions{Assume: hourly(2)}, emptyHandler)
	link.set(flakyDown)
	wantAdmitted(t, 2, h, 9, 0, "X-Tenant", "a")
	link.set(flakyHealthy)
	visit(h, "X-Tenant", "b")
	link.set(flakyDown)
	wantAdmitted(t, 4, h, 9, 0, "X-Tenant", "c")
}

func TestADryRunRefusesNothingInAnOutage(t *testing.T) {
	link := &flakyStore{engine: newStore(t, engine.WithPolicies(core.Policy{Name: "api", Limits: hourly(1), DryRun: true}))}
	policy := limited(link, limitOptions{}, emptyHandler)
	costly := limited(link, limitOptions{Limits: hourly(1), DryRun: true, Cost: func(*http.Request) int64 { return 5 }}, emptyHandler)
	visit(policy)
	link.set(flakyDown)
	wantAdmitted(t, 3, policy, 3, 0)
	wantAdmitted(t, 3, costly, 3, 0)
}

func TestAnOutageKnowsWhatIsInFlightHere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &flakyStore{engine: newStore(t)}
		h := limited(link, limitOptions{Limits: inFlight(2)}, sleeper)
		wantAdmitted(t, 5, h, 5, 0)
		before := occupy(h, 1)
		link.set(flakyDown)
		wantCount(t, occupy(h, 5)()+before(), 2)
		wantCount(t, occupy(h, 5)(), 2)
	})
}

func TestAPermitGoesBackAfterARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &flakyStore{engine: newStore(t)}
		opts := limitOptions{Limits: []core.Limit{{Algorithm: core.Concurrency, Limit: 1}}}
		visit(limited(link, opts, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { link.set(flakyDown) })))
		time.Sleep(2 * time.Second)
		link.set(flakyHealthy)
		time.Sleep(2 * time.Second)
		wantStatus(t, visit(limited(link, opts, emptyHandler)), 200)
	})
}

var tokenLimit = []core.Limit{{Name: "tokens", Unit: "tokens", Limit: 10_000, Period: time.Hour}}

func wantTokensUsed(t *testing.T, store *engine.Engine, want int64) {
	t.Helper()
	usage, err := store.Usage(context.Background(), core.Subject{Policy: "api", Limits: tokenLimit, Tenant: "acme"})
	if err != nil || usage.Limits[0].Used != want {
		t.Errorf("got %+v, %v; want %d used", usage, err, want)
	}
}

func TestACorrectionLandsOnceAfterARestart(t *testing.T) {
	for _, fault := range []flakyLink{flakyDown, flakyStalled, flakyReplyLost} {
		synctest.Test(t, func(t *testing.T) {
			link := &flakyStore{engine: newStore(t)}
			h := limited(link, limitOptions{Limits: tokenLimit}, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				middleware.ReportUsage(r.Context(), "tokens", 12_000)
				link.set(fault)
			}))
			wantAdmitted(t, 1, h, 2, time.Second, "X-Tenant", "acme") // the debt is known here at once
			link.set(flakyHealthy)
			time.Sleep(5 * time.Second)
			wantTokensUsed(t, link.engine, 12_000)
		})
	}
}

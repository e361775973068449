package middleware_test

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

// unplugged is a store whose checks fail once it is down.
type unplugged struct {
	core.Limiter
	down atomic.Bool
}

func (s *unplugged) Check(ctx context.Context, subject core.Subject, charge core.Charge) (core.Decision, error) {
	if s.down.Load() {
		return core.Decision{}, core.ErrUnavailable
	}
	return s.Limiter.Check(ctx, subject, charge)
}

// upAndDown runs a test on a store that answers, and on one that stops when the test says.
func upAndDown(t *testing.T, test func(t *testing.T, store core.Limiter, unplug func())) {
	for name, outage := range map[string]bool{"up": false, "down": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				api := core.Policy{Name: "api", Limits: hourly(10)}
				search := core.Policy{
					Name: "search", Limits: []core.Limit{{Name: "searches", Algorithm: core.TokenBucket, Limit: 2, Burst: 2, Period: time.Hour}},
					Plans: map[string]core.Plan{"free": {"searches": {Limit: core.NoAllowance}}, "top": {"searches": {Limit: core.Unlimited}}},
				}
				tenants := engine.WithTenants(core.Tenant{Name: "free", Plan: "free"}, core.Tenant{Name: "top", Plan: "top"})
				store := &unplugged{Limiter: newStore(t, engine.WithPolicies(api, search), tenants)}
				test(t, store, func() { store.down.Store(outage) })
			})
		})
	}
}

func TestSeveralPoliciesAreChargedAllOrNone(t *testing.T) {
	upAndDown(t, func(t *testing.T, store core.Limiter, unplug func()) {
		h := middleware.LimitAllWith(store, limitOptions{Policy: "api", Logger: silent}, limitOptions{Policy: "search", Logger: silent})(emptyHandler)
		wantHeader(t, visit(h), "RateLimit-Policy", `"hourly";q=10;w=3600, "searches";q=2;w=3600`)
		unplug()
		wantAdmitted(t, 1, h, 20, 0)
		wantHeader(t, visit(h), "Retry-After", "1800")
		wantAdmitted(t, 8, limited(store, limitOptions{}, emptyHandler), 20, 0)
	})
}

func TestEachPolicyKeepsItsOptions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tokens := []core.Limit{{Name: "tokens", Unit: "tokens", Limit: 100, Period: time.Hour}, {Name: "flight", Algorithm: core.Concurrency, Limit: 1}}
		store := &unplugged{Limiter: newStore(t)}
		h := middleware.LimitAllWith(store,
			limitOptions{Policy: "a", Limits: hourly(9), Cost: func(*http.Request) int64 { return 4 }, OnOutage: middleware.Deny, Logger: silent,
				Exempt: func(r *http.Request) bool { return r.Header.Get("X-Staff") != "" }},
			limitOptions{Policy: "b", Limits: tokens, Units: func(*http.Request) map[string]int64 { return map[string]int64{"tokens": 50} }, Logger: silent},
		)(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { middleware.ReportUsage(r.Context(), "tokens", 10) }))

		wantAdmitted(t, 2, h, 3, 0)
		wantHeader(t, visit(h, "X-Staff", "1"), "RateLimit", `"tokens";r=30;t=3600;a=30;w=3600, "flight";r=0;a=0`)
		store.down.Store(true)
		wantStatus(t, visit(h), http.StatusServiceUnavailable)
	})
}

func TestAPlanMayLiftALimitOrLeaveItOut(t *testing.T) {
	upAndDown(t, func(t *testing.T, store core.Limiter, unplug func()) {
		h := middleware.Identify(byHeader)(middleware.LimitAllWith(store,
			limitOptions{Policy: "api", Logger: silent}, limitOptions{Policy: "search", Logger: silent})(emptyHandler))
		for _, tenant := range []string{"free", "plain", "top"} {
			visit(h, "X-Tenant", tenant)
		}
		unplug()
		w := visit(h, "X-Tenant", "free")
		wantProblem(t, w, problem.NotInPlan)
		wantHeader(t, w, "Retry-After")
		wantHeader(t, w, "RateLimit", `"hourly";r=10;t=0;a=10;w=0, "searches";r=0;t=0;a=0;w=0`)
		wantHeader(t, visit(h, "X-Tenant", "top"), "RateLimit-Policy", `"hourly";q=10;w=3600`)
		wantAdmitted(t, 8, h, 20, 0, "X-Tenant", "top")
		wantAdmitted(t, 2, h, 20, 0, "X-Tenant", "new")
	})
}

// login answers with the status in X-Status, after a second.
func login(store core.Limiter, ran *atomic.Int32) http.Handler {
	return limited(store, limitOptions{
		CountStatuses: []int{401, 403},
		Limits:        []core.Limit{{Name: "failures", Limit: 3, Period: time.Minute, Per: core.PerAddress, Penalty: 15 * time.Minute}},
	}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ran.Add(1)
		time.Sleep(time.Second)
		if status, err := strconv.Atoi(r.Header.Get("X-Status")); err == nil {
			w.WriteHeader(status)
		}
	}))
}

func visitAtOnce(h http.Handler, n int, status string) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { visit(h, "X-Status", status, "X-Tenant", strconv.Itoa(i)) })
	}
	wg.Wait()
}

func TestOnlyFailedLoginsCount(t *testing.T) {
	upAndDown(t, func(t *testing.T, store core.Limiter, unplug func()) {
		var ran atomic.Int32
		h := login(store, &ran)
		wantStatus(t, visit(h, "X-Status", "403"), 403)
		unplug()
		wantAdmitted(t, 5, h, 5, 0)
		wantHeader(t, visit(h, "X-Status", "500"), "RateLimit", `"failures";r=2;t=54;a=2;w=54`)

		visitAtOnce(h, 10, "200") // some wait too long, but nobody is locked out for that
		wantStatus(t, visit(h), 200)

		ran.Store(0)
		if visitAtOnce(h, 50, "401"); ran.Load() != 2 {
			t.Errorf("%d guesses ran, want 2", ran.Load())
		}
		time.Sleep(14 * time.Minute)
		wantHeader(t, visit(h), "Retry-After", "59")
		time.Sleep(59 * time.Second)
		wantStatus(t, visit(h), 200)
	})
}

func TestLoginsThatSucceedTogetherAllPass(t *testing.T) {
	upAndDown(t, func(t *testing.T, store core.Limiter, unplug func()) {
		var ran atomic.Int32
		h := login(store, &ran)
		unplug()
		if visitAtOnce(h, 6, "200"); ran.Load() != 6 {
			t.Errorf("%d logins ran, want 6", ran.Load())
		}
	})
}

func TestAGuessWhoseClientLeavesStaysCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := login(newStore(t), new(atomic.Int32))
		gone, leave := context.WithCancel(t.Context())
		leave()
		for range 3 {
			send(h, request("GET", "/", "", "X-Status", "502").WithContext(gone))
		}
		wantProblem(t, visit(h), problem.LimitExceeded)
	})
}

package middleware_test

import (
	"net/http"
	"testing"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
)

func prepaidStore(t *testing.T) (store *engine.Engine, topUp func(id string)) {
	store = newStore(t,
		engine.WithPolicies(core.Policy{Name: "api", Limits: []core.Limit{{Name: "credit", Algorithm: core.Balance}}}),
		engine.WithTenants(core.Tenant{Name: "staff", Exempt: true}))
	return store, func(id string) {
		testkit.Must(store.Credit(t.Context(), core.Credit{Policy: "api", Name: "credit", Tenant: "acme", Amount: 1, ID: id}))
	}
}

func TestABalanceRefusesInAnOutage(t *testing.T) {
	for _, options := range []limitOptions{{}, {OnOutage: middleware.Allow}} {
		store, topUp := prepaidStore(t)
		link := &flakyStore{engine: store}
		h := limited(link, options, emptyHandler)
		refused := visit(h, "X-Tenant", "acme")
		wantProblem(t, refused, problem.OutOfCredit)
		wantStatus(t, refused, http.StatusPaymentRequired)
		wantHeader(t, refused, "Retry-After")
		topUp("a")
		topUp("b")
		wantHeader(t, visit(h, "X-Tenant", "acme"), "RateLimit", `"credit";r=1;a=1`)
		visit(h, "X-Tenant", "staff")

		link.set(flakyDown)
		wantProblem(t, visit(h, "X-Tenant", "acme"), problem.Unavailable)
		wantProblem(t, visit(h, "X-Tenant", "unseen"), problem.Unavailable)
		wantStatus(t, visit(h, "X-Tenant", "staff"), http.StatusOK)
	}
}

func TestARetryGetsItsAnswerWhateverTheBalance(t *testing.T) {
	for _, limitOutside := range []bool{true, false} {
		store, topUp := prepaidStore(t)
		outer, inner := middleware.Idempotency(store), middleware.Limit(store, "api")
		if limitOutside {
			outer, inner = inner, outer
		}
		h := asAcme(outer(inner(emptyHandler)))
		wantStatus(t, post(h, "first", "{}"), http.StatusPaymentRequired)
		topUp("a")
		wantStatus(t, post(h, "first", "{}"), http.StatusOK) // the refusal was not stored
		wantStatus(t, post(h, "first", "{}"), http.StatusOK) // a replay, though nothing is left
		wantStatus(t, post(h, "second", "{}"), http.StatusPaymentRequired)
	}
}

func TestABalancePaysForWhatRanAndForNoReplay(t *testing.T) {
	store, topUp := prepaidStore(t)
	for _, id := range []string{"a", "b", "c"} {
		topUp(id)
	}
	left := func(want int64) func() bool {
		return func() bool {
			return testkit.Must(store.Usage(t.Context(), core.Subject{Policy: "api", Tenant: "acme"})).Limits[0].Remaining == want
		}
	}
	link := &flakyStore{engine: store}
	link.set(flakyDown)
	wantStatus(t, visit(limited(link, limitOptions{}, emptyHandler), "X-Tenant", "acme"), http.StatusOK) // it knows of no balance
	link.set(flakyHealthy)
	testkit.Eventually(t, "the report", left(2))

	h := asAcme(middleware.Limit(store, "api")(middleware.Idempotency(store)(emptyHandler)))
	for range 3 {
		wantStatus(t, post(h, "first", "{}"), http.StatusOK)
	}
	if !left(1)() {
		t.Error("a replay was paid for")
	}
}

func asAcme(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(middleware.WithIdentity(r.Context(), "acme", "")))
	})
}

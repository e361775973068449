package middleware_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

type limitOptions = middleware.LimitOptions

var emptyHandler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func hourly(n int64) []core.Limit { return []core.Limit{{Name: "hourly", Limit: n, Period: time.Hour}} }

// limited puts next behind the policy "api", with the identity taken from headers.
func limited(store core.Limiter, opts limitOptions, next http.Handler) http.Handler {
	opts.Policy, opts.Logger = "api", silent
	return middleware.Identify(byHeader)(middleware.LimitWith(store, opts)(next))
}

func visit(h http.Handler, headers ...string) *httptest.ResponseRecorder {
	return send(h, request("GET", "/", "", headers...))
}

// wantAdmitted makes n requests, each followed by a pause.
func wantAdmitted(t *testing.T, want int, h http.Handler, n int, pause time.Duration, headers ...string) {
	t.Helper()
	got := 0
	for range n {
		if w := visit(h, headers...); w.Code == http.StatusOK {
			got++
		} else {
			wantProblem(t, w, problem.LimitExceeded)
		}
		time.Sleep(pause)
	}
	if got != want {
		t.Errorf("%d of %d admitted, want %d", got, n, want)
	}
}

func TestEveryAnswerHasLimitHeaders(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var seen events
		limits := []core.Limit{{Limit: 3, Period: time.Minute}}
		h := limited(newStore(t), limitOptions{Limits: limits, LegacyHeaders: true, Observer: seen.observe}, emptyHandler)
		for left := 2; left >= 0; left-- {
			w := visit(h, "X-Tenant", "acme")
			wantStatus(t, w, 200)
			wantHeader(t, w, "RateLimit", fmt.Sprintf(`"api";r=%d;t=60;a=%[1]d;w=60`, left))
			wantHeader(t, w, "RateLimit-Policy", `"api";q=3;w=60`)
			wantHeader(t, w, "X-RateLimit-Remaining", strconv.Itoa(left))
			wantHeader(t, w, "Retry-After")
		}
		time.Sleep(58100 * time.Millisecond)
		w := visit(h, "X-Tenant", "acme")
		wantProblem(t, w, problem.LimitExceeded)
		wantHeader(t, w, "RateLimit", `"api";r=0;t=2;a=0;w=2`)
		wantHeader(t, w, "X-RateLimit-Limit", "3")
		wantHeader(t, w, "X-RateLimit-Reset", "2")
		wantHeader(t, w, "Retry-After", "2")

		want := middleware.Event{Middleware: middleware.KindLimit, Outcome: "refused", Policy: "api", Limit: "api", Tenant: "acme"}
		if got := seen.want(t, "allowed", "allowed", "allowed", "refused")[3]; got != want {
			t.Errorf("got %+v", got)
		}
	})
}

func TestRetryAfterIsTrue(t *testing.T) {
	for _, algorithm := range []core.Algorithm{core.FixedWindow, core.SlidingWindow, core.TokenBucket} {
		synctest.Test(t, func(t *testing.T) {
			h := limited(newStore(t), limitOptions{Limits: []core.Limit{{Algorithm: algorithm, Limit: 7, Period: time.Minute}}}, emptyHandler)
			wantAdmitted(t, 7, h, 20, 30*time.Millisecond)
			seconds, _ := strconv.Atoi(visit(h).Header().Get("Retry-After"))
			time.Sleep(time.Duration(seconds-1) * time.Second)
			wantStatus(t, visit(h), 429)
			time.Sleep(time.Second)
			wantStatus(t, visit(h), 200)
		})
	}
}

func TestInstancesShareAnExactAllowance(t *testing.T) {
	store := newStore(t, engine.WithPolicies(core.Policy{Name: "api", Limits: hourly(100)}))
	var instances [3]http.Handler
	for i := range instances {
		instances[i] = limited(store, limitOptions{Timeout: time.Minute}, emptyHandler)
	}
	got := statusCounts(1000, func(i int) *httptest.ResponseRecorder { return visit(instances[i%3], "X-Tenant", "acme") })
	if got[200] != 100 || got[429] != 900 {
		t.Errorf("got %v", got)
	}
}

func TestRefusalCostsNothing(t *testing.T) {
	limits := append(hourly(20), core.Limit{Name: "user", Limit: 5, Period: time.Hour, Per: core.PerCaller})
	h := limited(newStore(t), limitOptions{Limits: limits}, emptyHandler)
	for _, caller := range []string{"a", "b", "c", "d"} {
		wantAdmitted(t, 5, h, 100, 0, "X-Tenant", "acme", "X-Caller", caller)
	}
	wantAdmitted(t, 0, h, 1, 0, "X-Tenant", "acme", "X-Caller", "e")
}

func TestRefusalNamesItsLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := []core.Limit{{Name: "second", Limit: 5, Period: time.Second}, {Name: "minute", Limit: 20, Period: time.Minute}}
		h := limited(newStore(t), limitOptions{Limits: limits}, emptyHandler)
		for _, c := range []struct {
			pause    time.Duration
			admitted int
			limit    string
		}{{250 * time.Millisecond, 20, "minute"}, {0, 5, "second"}} {
			wantAdmitted(t, c.admitted, h, 40, c.pause)
			if p := wantProblem(t, visit(h), problem.LimitExceeded); p.Limit != c.limit || fmt.Sprint(p.Violated) != "["+c.limit+"]" {
				t.Errorf("got %+v, want %s", p, c.limit)
			}
			time.Sleep(time.Minute)
		}
	})
}

func TestStackedLimitsAllShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore(t)
		inner := middleware.LimitWith(store, limitOptions{Policy: "route", Limits: []core.Limit{{Limit: 9, Period: time.Second}}, LegacyHeaders: true})
		w := visit(limited(store, limitOptions{Limits: hourly(2), LegacyHeaders: true}, inner(emptyHandler)))
		wantHeader(t, w, "RateLimit", `"hourly";r=1;t=3600;a=1;w=3600, "route";r=8;t=1;a=8;w=1`)
		wantHeader(t, w, "RateLimit-Policy", `"hourly";q=2;w=3600, "route";q=9;w=1`)
		wantHeader(t, w, "X-RateLimit-Limit", "2")
	})
}

func TestBucketRefillsSteadily(t *testing.T) {
	for _, c := range []struct {
		limit          int64
		period, pause  time.Duration
		sent, admitted int
	}{{10, 30 * time.Second, time.Second, 60, 29}, {3, time.Second, 100 * time.Millisecond, 100, 32}} {
		synctest.Test(t, func(t *testing.T) {
			limits := []core.Limit{{Algorithm: core.TokenBucket, Limit: c.limit, Period: c.period}}
			wantAdmitted(t, c.admitted, limited(newStore(t), limitOptions{Limits: limits}, emptyHandler), c.sent, c.pause)
		})
	}
}

func TestOneOffTenantsNeitherEvictNorStay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore(t, engine.WithMaxMemory(1<<20))
		daily := limited(store, limitOptions{Limits: []core.Limit{{Name: "daily", Limit: 1, Period: 24 * time.Hour}}}, emptyHandler)
		brief := limited(store, limitOptions{Limits: []core.Limit{{Name: "brief", Limit: 1, Period: time.Second}}}, emptyHandler)
		wantAdmitted(t, 1, daily, 2, 0, "X-Tenant", "acme")

		for n := range 5000 { // twice what the counters have room for
			wantStatus(t, visit(brief, "X-Tenant", strconv.Itoa(n)), 200)
		}
		wantStatus(t, visit(brief, "X-Tenant", "4999"), 429)

		time.Sleep(5 * time.Minute)
		wantStatus(t, visit(brief, "X-Tenant", "newcomer"), 200)
		wantStatus(t, visit(daily, "X-Tenant", "acme"), 429)
	})
}

func TestAddressStandsInForIdentity(t *testing.T) {
	h := limited(newStore(t), limitOptions{Limits: hourly(1), TrustedProxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}}, emptyHandler)
	for _, c := range []struct {
		peer, forwarded, tenant string
		status                  int
	}{
		{"192.0.2.1:1", "", "", 200},
		{"[::ffff:192.0.2.1]:2", "198.51.100.1", "", 429},
		{"10.0.0.1:1", "198.51.100.1, 192.0.2.1", "", 429},
		{"10.0.0.1:1", "198.51.100.1", "", 200},
		{"[2001:db8::1]:1", "", "", 200},
		{"[2001:db8::2]:1", "", "", 429},
		{"192.0.2.1:1", "", "192.0.2.1", 200},
	} {
		r := request("GET", "/", "", "X-Forwarded-For", c.forwarded, "X-Tenant", c.tenant)
		r.RemoteAddr = c.peer
		if w := send(h, r); w.Code != c.status {
			t.Errorf("%+v: got %d", c, w.Code)
		}
	}
}

func TestTenantFromPathOnBothRouters(t *testing.T) {
	for _, router := range []interface {
		http.Handler
		Handle(string, http.Handler)
	}{http.NewServeMux(), chi.NewRouter()} {
		opts := limitOptions{Policy: "api", Limits: hourly(1), Identify: middleware.By(middleware.FromPathValue("tenant"), nil)}
		router.Handle("/{tenant}", middleware.LimitWith(newStore(t), opts)(emptyHandler))
		for i, path := range []string{"/a", "/b", "/a"} {
			wantStatus(t, send(router, request("GET", path, "")), []int{200, 200, 429}[i])
		}
	}
}

func TestCostExemptionAndChargeID(t *testing.T) {
	h := limited(newStore(t), limitOptions{
		Limits:   hourly(10),
		Cost:     func(r *http.Request) int64 { n, _ := strconv.ParseInt(r.Header.Get("Cost"), 10, 64); return n },
		Exempt:   func(r *http.Request) bool { return r.Header.Get("Exempt") != "" },
		ChargeID: middleware.FromHeader("Charge"),
	}, emptyHandler)

	wantProblem(t, visit(h, "Cost", "11"), problem.Malformed)
	wantProblem(t, visit(h, "Cost", "-1"), problem.Malformed)
	wantAdmitted(t, 5, h, 5, 0, "Cost", "3", "Charge", "once")
	wantAdmitted(t, 2, h, 5, 0, "Cost", "3")
	wantAdmitted(t, 1, h, 5, 0)
	wantAdmitted(t, 5, h, 5, 0, "Exempt", "yes")
}

func TestDryRunOnlyReports(t *testing.T) {
	var seen events
	h := limited(newStore(t), limitOptions{Limits: hourly(1), DryRun: true, Observer: seen.observe}, emptyHandler)
	wantAdmitted(t, 1, h, 1, 0)
	w := visit(h)
	wantStatus(t, w, 200)
	wantHeader(t, w, "Retry-After")
	if e := seen.want(t, "allowed", "would_refuse")[1]; e.Limit != "hourly" {
		t.Errorf("got %+v", e)
	}
}

func TestCustomRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := limited(newStore(t), limitOptions{Limits: hourly(1), OnRefused: func(w http.ResponseWriter, _ *http.Request, d core.Decision) {
			http.Error(w, d.Limits[0].Name, http.StatusPaymentRequired)
		}}, emptyHandler)
		visit(h)
		w := visit(h)
		wantStatus(t, w, 402)
		wantRun(t, w, "hourly\n")
		wantHeader(t, w, "Retry-After", "3600")
	})
}

func TestStoresOwnVerdicts(t *testing.T) {
	store := newStore(t,
		engine.WithPolicies(core.Policy{Name: "api", Limits: hourly(1)}),
		engine.WithTenants(core.Tenant{Name: "banned", Blocked: true}, core.Tenant{Name: "staff", Exempt: true}))
	h := limited(store, limitOptions{}, emptyHandler)

	blocked := visit(h, "X-Tenant", "banned")
	wantProblem(t, blocked, problem.Blocked)
	wantHeader(t, blocked, "Retry-After")
	wantAdmitted(t, 3, h, 3, 0, "X-Tenant", "staff")
	wantProblem(t, visit(h, "X-Tenant", strings.Repeat("x", 1000)), problem.Malformed)
	wantProblem(t, visit(limited(newStore(t), limitOptions{}, emptyHandler)), problem.Misconfigured)
}

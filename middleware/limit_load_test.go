package middleware_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

// sleeper takes as long as the request's Takes header says.
var sleeper = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Takes") == "panic" {
		panic("boom")
	}
	takes, _ := time.ParseDuration(r.Header.Get("Takes"))
	time.Sleep(takes)
})

// occupy starts n requests that take a minute, and returns a function that
// waits for them and counts those that were admitted.
func occupy(h http.Handler, n int, headers ...string) func() int {
	defer synctest.Wait()
	return inBackground(func() int {
		return statusCounts(n, func(int) *httptest.ResponseRecorder {
			return visit(h, append([]string{"Takes", "1m"}, headers...)...)
		})[http.StatusOK]
	})
}

func wantCount(t *testing.T, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("%d admitted, want %d", got, want)
	}
}

func inFlight(n int64) []core.Limit {
	return []core.Limit{{Name: "flight", Algorithm: core.Concurrency, Limit: n, Period: 3 * time.Second}}
}

func TestPermitsAreRenewedAndReleased(t *testing.T) {
	for _, state := range []flakyLink{flakyHealthy, flakyDown} {
		synctest.Test(t, func(t *testing.T) {
			link := &flakyStore{engine: newStore(t)}
			link.set(state)
			h := recovering(limited(link, limitOptions{Limits: inFlight(2), OnOutage: middleware.Local}, sleeper))
			for range 3 {
				wantStatus(t, visit(h, "Takes", "panic"), 500)
			}
			admitted := occupy(h, 5)
			time.Sleep(59 * time.Second)
			w := visit(h)
			wantProblem(t, w, problem.LimitExceeded)
			wantHeader(t, w, "RateLimit-Policy", `"flight";q=2;qu="concurrent-requests"`)

			wantCount(t, admitted(), 2)
			wantCount(t, occupy(h, 5)(), 2)
		})
	}
}

func TestPermitsOfADeadProcessLapse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &flakyStore{engine: newStore(t)}
		dying := occupy(limited(link, limitOptions{Limits: inFlight(1)}, sleeper), 1)
		other := limited(link.engine, limitOptions{Limits: inFlight(1)}, sleeper)
		link.set(flakyDown)
		wantStatus(t, visit(other), 429)
		time.Sleep(3 * time.Second)
		wantStatus(t, visit(other), 200)
		dying()
		time.Sleep(time.Minute) // for it to give up its release
	})
}

func TestOutageModes(t *testing.T) {
	for mode, want := range map[middleware.OutageMode]string{"": "map[200:3 429:2]", middleware.Allow: "map[200:5]", middleware.Deny: "map[503:5]", middleware.Local: "map[200:3 429:2]"} {
		for _, fault := range []flakyLink{flakyDown, flakyStalled} {
			synctest.Test(t, func(t *testing.T) {
				link := &flakyStore{engine: newStore(t)}
				link.set(fault) // before the application starts
				h, began := limited(link, limitOptions{Limits: hourly(3), OnOutage: mode}, emptyHandler), time.Now()

				got := statusCounts(5, func(int) *httptest.ResponseRecorder { return visit(h) })
				if fmt.Sprint(got) != want || time.Since(began) > 500*time.Millisecond {
					t.Errorf("mode %q: got %v after %v, want %s", mode, got, time.Since(began), want)
				}
				link.set(flakyHealthy)
				wantAdmitted(t, 3, h, 5, 0) // nothing is charged late
			})
		}
	}
}

// rejectingStore is a server that does not accept the access key.
type rejectingStore struct{ core.Limiter }

func (rejectingStore) Check(context.Context, core.Subject, core.Charge) (core.Decision, error) {
	return core.Decision{}, fmt.Errorf("10.1.2.3: %w", core.ErrDenied)
}

func TestRejectedKeyIsNoOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		h := middleware.LimitWith(rejectingStore{}, limitOptions{Policy: "api", Logger: slog.New(slog.NewTextHandler(&log, nil))})(emptyHandler)
		for range 5 {
			if p := wantProblem(t, visit(h), problem.Misconfigured); strings.Contains(p.Detail, "10.1.2.3") {
				t.Errorf("the client was told %q", p.Detail)
			}
			time.Sleep(300 * time.Millisecond)
		}
		if strings.Count(log.String(), "10.1.2.3") != 2 {
			t.Errorf("want one line a second, got:\n%s", &log)
		}
	})
}

func TestHangingUpDoesNotDodgeTheLimit(t *testing.T) {
	h := limited(newStore(t), limitOptions{Limits: hourly(1)}, emptyHandler)
	ctx, cancel := context.WithDeadline(t.Context(), time.Time{})
	defer cancel()
	for _, status := range []int{200, 429} {
		wantStatus(t, send(h, request("GET", "/", "").WithContext(ctx)), status)
	}
}

func TestReserveKeepsRoomForCriticalRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := newStore(t, engine.WithTenants(core.Tenant{Name: "banned", Blocked: true}, core.Tenant{Name: "staff", Exempt: true}))
		opts := middleware.ReserveOptions{Capacity: 10, Critical: func(r *http.Request) bool { return r.Header.Get("Critical") != "" }}
		a, b := middleware.Reserve(store, opts)(sleeper), middleware.Reserve(store, opts)(sleeper)

		onA, onB := occupy(a, 5), occupy(b, 5)
		w := visit(a)
		wantProblem(t, w, problem.Overloaded)
		wantHeader(t, w, "Retry-After", "1")
		wantHeader(t, w, "RateLimit")
		wantStatus(t, visit(b, "Critical", "yes"), 200)
		wantStatus(t, visit(middleware.Identify(byHeader)(b), "X-Tenant", "staff"), 200)
		wantProblem(t, visit(middleware.Identify(byHeader)(b), "X-Tenant", "banned"), problem.Blocked)

		wantCount(t, onA()+onB(), 8)
		wantStatus(t, visit(a), 200)
	})
}

func TestSheddingGoesByPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		priorities := map[string]middleware.Priority{
			"low": middleware.PriorityLow, "high": middleware.PriorityHigh, "critical": middleware.PriorityCritical, "beyond": 99,
		}
		h := recovering(middleware.ShedWith(middleware.ShedOptions{
			Capacity: 10, Priority: func(r *http.Request) middleware.Priority { return priorities[r.Header.Get("Priority")] },
		})(sleeper))
		for range 20 {
			wantStatus(t, visit(h, "Takes", "panic"), 500)
		}
		var admitted []func() int
		for _, priority := range []string{"low", "normal", "high", "critical", "beyond"} {
			admitted = append(admitted, occupy(h, 20, "Priority", priority))
		}
		wantProblem(t, visit(h), problem.Overloaded)
		for i, want := range []int{5, 2, 2, 1, 0} {
			wantCount(t, admitted[i](), want)
		}
		wantStatus(t, visit(h, "Priority", "low"), 200)
	})
}

func TestShedDropsReadsBeforeWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := middleware.Shed(10)(sleeper)
		reads := occupy(h, 20)
		wantStatus(t, post(h, "k", ""), 200)
		wantCount(t, reads(), 7)

		var seen events
		h = middleware.ShedWith(middleware.ShedOptions{Capacity: 1, DryRun: true, Observer: seen.observe})(sleeper)
		first := occupy(h, 1)
		wantStatus(t, visit(h), 200)
		first()
		seen.want(t, "allowed", "would_refuse")
	})
}

package middleware_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

func ExampleIdempotency() {
	store, err := engine.Open("") // in memory; give a directory to survive restarts
	if err != nil {
		panic(err)
	}
	defer store.Close()

	placed := 0
	handler := middleware.Idempotency(store)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		placed++
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "order ", placed)
	}))

	for range 2 {
		r := httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(`{"sku":"valve"}`))
		r.Header.Set("Idempotency-Key", "7f3c")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Printf("%d %s, replayed: %q\n", w.Code, w.Body, w.Header().Get("Idempotent-Replayed"))
	}
	// Output:
	// 201 order 1, replayed: ""
	// 201 order 1, replayed: "true"
}

// With core.Retry, a handler that runs again looks for its earlier work first.
func ExampleAttempt() {
	store, err := engine.Open("")
	if err != nil {
		panic(err)
	}
	defer store.Close()

	ledger := map[string]bool{}
	pay := func(w http.ResponseWriter, r *http.Request) {
		key := middleware.IdempotencyKey(r.Context())
		if middleware.Attempt(r.Context()) > 1 && ledger[key] {
			fmt.Fprint(w, "paid already")
			return
		}
		ledger[key] = true
		http.Error(w, "failed after the commit", http.StatusInternalServerError)
	}
	handler := middleware.IdempotencyWith(store, middleware.IdempotencyOptions{OnUnknown: core.Retry})(http.HandlerFunc(pay))

	for range 2 {
		r := httptest.NewRequest(http.MethodPost, "/payments", nil)
		r.Header.Set("Idempotency-Key", "7f3c")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Println(w.Code, strings.TrimSpace(w.Body.String()))
	}
	// Output:
	// 500 failed after the commit
	// 200 paid already
}

func ExampleLimit() {
	store, err := engine.Open("", engine.WithPolicies(core.Policy{
		Name:   "api",
		Limits: []core.Limit{{Name: "hourly", Limit: 2, Period: time.Hour}},
	}))
	if err != nil {
		panic(err)
	}
	defer store.Close()

	var handler http.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	handler = middleware.Limit(store, "api")(handler)
	handler = middleware.Identify(middleware.By(middleware.FromHeader("X-Tenant-Id"), nil))(handler)

	for _, tenant := range []string{"acme", "acme", "acme", "globex"} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("X-Tenant-Id", tenant)
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, r)
		fmt.Println(tenant, w.Code, w.Header().Get("RateLimit-Policy"))
	}
	// Output:
	// acme 200 "hourly";q=2;w=3600
	// acme 200 "hourly";q=2;w=3600
	// acme 429 "hourly";q=2;w=3600
	// globex 200 "hourly";q=2;w=3600
}

// An estimate is charged up front, and the handler reports what was really used.
func ExampleReportUsage() {
	store, err := engine.Open("")
	if err != nil {
		panic(err)
	}
	defer store.Close()

	handler := middleware.LimitWith(store, middleware.LimitOptions{
		Policy:   "llm",
		Limits:   []core.Limit{{Name: "tokens", Unit: "tokens", Limit: 1000, Period: time.Hour}},
		Units:    func(*http.Request) map[string]int64 { return map[string]int64{"tokens": 200} },
		Observer: func(_ context.Context, e middleware.Event) { fmt.Println(e.Outcome) },
	})(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		middleware.ReportUsage(r.Context(), "tokens", 450)
	}))

	for range 3 {
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/complete", nil))
	}
	// Output:
	// allowed
	// allowed
	// refused
}

// busyWith returns the status of a request that arrives while another is in flight.
func busyWith(wrap func(http.Handler) http.Handler, method, path string) int {
	second := httptest.NewRecorder()
	idle := wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	busy := wrap(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		idle.ServeHTTP(second, httptest.NewRequest(method, path, nil))
	}))
	busy.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/reports", nil))
	return second.Code
}

func ExampleReserve() {
	store, err := engine.Open("")
	if err != nil {
		panic(err)
	}
	defer store.Close()

	reserve := middleware.Reserve(store, middleware.ReserveOptions{
		Capacity: 2,
		Share:    0.5,
		Critical: func(r *http.Request) bool { return r.URL.Path == "/payments" },
	})
	fmt.Println(busyWith(reserve, http.MethodGet, "/reports"))
	fmt.Println(busyWith(reserve, http.MethodPost, "/payments"))
	// Output:
	// 503
	// 200
}

func ExampleShedWith() {
	shed := middleware.ShedWith(middleware.ShedOptions{
		Capacity: 2,
		Priority: func(r *http.Request) middleware.Priority {
			if r.URL.Path == "/payments" {
				return middleware.PriorityCritical
			}
			return middleware.PriorityLow
		},
	})
	fmt.Println(busyWith(shed, http.MethodGet, "/reports"))
	fmt.Println(busyWith(shed, http.MethodPost, "/payments"))
	// Output:
	// 503
	// 200
}

package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/go-chi/httprate"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

func embeddedRows() []row {
	compare := func(name string, goroutines int) row {
		return row{name: name, beside: "go-chi/httprate", unit: nanoseconds, target: 2,
			ours: addedTime(embeddedLimit, goroutines), theirs: addedTime(httprateLimit, goroutines)}
	}
	return []row{
		compare("Time added by the embedded limit middleware", 1),
		compare("The same, with requests on every core", runtime.GOMAXPROCS(0)),
	}
}

// Both count a sliding window per tenant, in memory, and set their headers.

func embeddedLimit(l *lab, next http.Handler) http.Handler {
	store, err := engine.Open("", engine.WithPolicies(core.Policy{Name: "api", Limits: []core.Limit{
		{Name: "rate", Algorithm: core.SlidingWindow, Limit: 1e9, Period: time.Minute},
	}}))
	if l.check(err); err != nil {
		return next
	}
	return middleware.LimitWith(store, middleware.LimitOptions{Policy: "api", Identify: byTenant()})(next)
}

func httprateLimit(_ *lab, next http.Handler) http.Handler {
	key := func(r *http.Request) (string, error) { return r.Header.Get("X-Tenant"), nil }
	return httprate.LimitBy(1e9, time.Minute, key)(next)
}

// addedTime measures a middleware over 1,000 tenants, as each goroutine sees it.
func addedTime(wrap func(*lab, http.Handler) http.Handler, goroutines int) side {
	return func(l *lab) func() (sample, error) {
		bare := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		wrapped := wrap(l, bare)
		return func() (sample, error) {
			without, _ := timePerRequest(bare, 100*time.Millisecond)
			with, errs := make([]float64, goroutines), make([]error, goroutines)
			var wg sync.WaitGroup
			for i := range goroutines {
				wg.Go(func() { with[i], errs[i] = timePerRequest(wrapped, time.Duration(l.seconds)*time.Second) })
			}
			wg.Wait()
			slices.Sort(with)
			return sample{value: median(with) - without}, errors.Join(errs...)
		}
	}
}

func timePerRequest(handler http.Handler, length time.Duration) (nanos float64, err error) {
	tenants := make([][]string, 1000)
	for i := range tenants {
		tenants[i] = []string{"tenant" + strconv.Itoa(i)}
	}
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	start, sent := time.Now(), 0
	for ; time.Since(start) < length; sent += len(tenants) {
		for _, tenant := range tenants {
			r.Header["X-Tenant"] = tenant
			clear(w.Header())
			handler.ServeHTTP(w, r)
		}
	}
	if w.Code != http.StatusOK {
		return 0, errors.New("a request was refused")
	}
	return float64(time.Since(start)) / float64(sent), nil
}

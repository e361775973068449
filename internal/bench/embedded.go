package main

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	"github.com/go-chi/httprate"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

func embeddedRows() []row {
	return []row{{
		name: "Time added by the embedded limit middleware", beside: "go-chi/httprate", unit: nanoseconds, target: 2,
		ours: addedTime(embeddedLimit), theirs: addedTime(httprateLimit),
	}}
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

// addedTime measures a middleware on one goroutine, over 1,000 tenants.
func addedTime(wrap func(*lab, http.Handler) http.Handler) side {
	return func(l *lab) func() (sample, error) {
		var served int
		bare := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served++ })
		wrapped := wrap(l, bare)
		return func() (sample, error) {
			without, _ := timePerRequest(bare, 100*time.Millisecond)
			served = 0
			with, sent := timePerRequest(wrapped, time.Duration(l.seconds)*time.Second)
			if served != sent {
				return sample{}, errors.New("some requests were refused")
			}
			return sample{value: with - without}, nil
		}
	}
}

func timePerRequest(handler http.Handler, length time.Duration) (nanos float64, sent int) {
	tenants := make([][]string, 1000)
	for i := range tenants {
		tenants[i] = []string{"tenant" + strconv.Itoa(i)}
	}
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	start := time.Now()
	for ; time.Since(start) < length; sent += len(tenants) {
		for _, tenant := range tenants {
			r.Header["X-Tenant"] = tenant
			clear(w.Header())
			handler.ServeHTTP(w, r)
		}
	}
	return float64(time.Since(start)) / float64(sent), sent
}

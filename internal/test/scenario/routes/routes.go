// Package routes has the parts of a Go probe that do not depend on its router.
package routes

import (
	"bytes"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

const (
	lock = 2 * time.Second
	wait = 20 * time.Second
)

// A Store is the engine or the client.
type Store interface {
	core.Limiter
	core.Replays
	core.Cache
}

// A Wrapper is middleware.
type Wrapper = func(http.Handler) http.Handler

// Middleware returns the middleware of each route, by its path without the id.
func Middleware(store Store) map[string]Wrapper {
	limit := func(policy string, limits ...core.Limit) Wrapper {
		return middleware.LimitWith(store, middleware.LimitOptions{Policy: policy, Limits: limits, Timeout: wait, OnOutage: middleware.Deny})
	}
	daily := func(name string, n int64, per core.Per) core.Limit {
		return core.Limit{Name: name, Algorithm: core.TokenBucket, Limit: n, Period: 24 * time.Hour, Per: per}
	}
	inOutage := func(mode middleware.OutageMode) Wrapper {
		return middleware.LimitWith(store, middleware.LimitOptions{Policy: "outage", Limits: []core.Limit{daily("tenant", 5, "")}, OnOutage: mode})
	}

	return map[string]Wrapper{
		"/idem/hold":    middleware.IdempotencyWith(store, middleware.IdempotencyOptions{Lock: lock}),
		"/idem/retry":   middleware.IdempotencyWith(store, middleware.IdempotencyOptions{Lock: lock, OnUnknown: core.Retry}),
		"/idem/wait":    middleware.IdempotencyWith(store, middleware.IdempotencyOptions{Required: true, Wait: wait}),
		"/limit/exact":  limit("probe", daily("tenant", 100, core.PerTenant)),
		"/limit/pair":   limit("pair", daily("tenant", 20, core.PerTenant), daily("user", 5, core.PerCaller)),
		"/limit/flight": limit("flight", core.Limit{Name: "flight", Algorithm: core.Concurrency, Limit: 2, Period: lock}),
		"/cache/shared": middleware.CacheWith(store, middleware.CacheOptions{TTL: time.Minute, Wait: wait, Lock: lock}),
		"/cache/caller": middleware.CacheWith(store, middleware.CacheOptions{TTL: time.Minute, Wait: wait, Lock: lock, PerCaller: true}),
		"/cache/narrow": middleware.CacheWith(store, middleware.CacheOptions{
			TTL: time.Minute, Wait: wait, Lock: lock, Query: middleware.CacheQuery{Ignore: []string{"utm_*"}, Sort: true},
			Vary: []string{"X-Shape"}, IgnoreCookies: []string{"_ga*"}, Key: middleware.FromHeader("X-Device"),
		}),

		// Only scenario.Faults uses these.
		"/limit/allow": inOutage(middleware.Allow),
		"/limit/local": inOutage(middleware.Local),
		"/limit/deny":  inOutage(middleware.Deny),
	}
}

// Purge handles POST /purge.
func Purge(store Store) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		must(middleware.InvalidateTags(r.Context(), store, r.URL.Query().Get("tag")))
		w.WriteHeader(http.StatusNoContent)
	}
}

// ForwardTo returns the handler behind every route.
func ForwardTo(origin string) http.Handler {
	// A transport resends only on a connection that it has reused.
	transport := &http.Transport{DisableKeepAlives: true, DisableCompression: true}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		must(err)
		out, err := http.NewRequestWithContext(r.Context(), r.Method, origin+r.URL.RequestURI(), bytes.NewReader(body))
		must(err)
		out.Header = r.Header.Clone()
		out.Header.Set("Idempotency-Attempt", strconv.Itoa(middleware.Attempt(r.Context())))

		resp, err := transport.RoundTrip(out)
		must(err)
		defer resp.Body.Close()
		body, err = io.ReadAll(resp.Body)
		must(err)

		for name, values := range resp.Header {
			if name != "Date" && name != "Content-Length" && name != "Connection" {
				w.Header()[name] = values
			}
		}
		w.WriteHeader(resp.StatusCode)
		_, _ = w.Write(body) // a client that has left needs no answer
	})
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

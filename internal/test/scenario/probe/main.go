// Probe is the Go middleware around a handler that the scenario suite
// controls. Package scenario describes its routes.
package main

import (
	"bytes"
	"context"
	"flag"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

const (
	lock = 2 * time.Second
	wait = 20 * time.Second
)

func main() {
	server := flag.String("server", "", "RESP `address` of the Penstock server")
	origin := flag.String("origin", "", "`URL` of the suite's origin")
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))

	store, err := penstock.Dial(context.Background(), *server)
	if err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	slog.Info("ready", "listen", listener.Addr().String())
	identify := middleware.Identify(middleware.By(middleware.FromHeader("X-Tenant"), middleware.FromHeader("X-Caller")))
	log.Fatal(http.Serve(listener, outermost(identify(routes(store, forwardTo(*origin))))))
}

func routes(store *penstock.Client, handler http.Handler) http.Handler {
	type wrapper = func(http.Handler) http.Handler
	limit := func(policy string, limits ...core.Limit) wrapper {
		return middleware.LimitWith(store, middleware.LimitOptions{Policy: policy, Limits: limits, Timeout: wait, OnOutage: middleware.Deny})
	}
	daily := func(name string, n int64, per core.Per) core.Limit {
		return core.Limit{Name: name, Algorithm: core.TokenBucket, Limit: n, Period: 24 * time.Hour, Per: per}
	}
	inOutage := func(mode middleware.OutageMode) wrapper {
		return middleware.LimitWith(store, middleware.LimitOptions{Policy: "outage", Limits: []core.Limit{daily("tenant", 5, "")}, OnOutage: mode})
	}

	mux := http.NewServeMux()
	for route, wrap := range map[string]wrapper{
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
	} {
		mux.Handle(route+"/{id}", wrap(handler))
	}
	mux.HandleFunc("POST /purge", func(w http.ResponseWriter, r *http.Request) {
		must(middleware.InvalidateTags(r.Context(), store, r.URL.Query().Get("tag")))
		w.WriteHeader(http.StatusNoContent)
	})
	return mux
}

func outermost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				slog.Warn("panic", "path", r.URL.Path, "cause", cause)
				w.WriteHeader(http.StatusInternalServerError)
			}
		}()
		w.Header().Set("X-Request-Id", r.Header.Get("X-Request-Id"))
		next.ServeHTTP(w, r)
	})
}

func forwardTo(origin string) http.Handler {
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

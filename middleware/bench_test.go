package middleware_test

import (
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

// benchWriter costs next to nothing, so that the middleware is what shows.
type benchWriter struct {
	header http.Header
	status int
}

func (w *benchWriter) Header() http.Header         { return w.header }
func (w *benchWriter) Write(p []byte) (int, error) { return len(p), nil }
func (w *benchWriter) WriteHeader(status int)      { w.status = status }

// BenchmarkMiddleware shows what each middleware adds to the row "bare".
func BenchmarkMiddleware(b *testing.B) {
	const order = `{"sku":"valve","quantity":2,"address":{"street":"1 Mill Race","city":"Leeds"}}`
	answer := []byte(`{"id":"ord_1"}`)
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write(answer)
	})
	rate := []core.Limit{{Name: "rate", Algorithm: core.SlidingWindow, Limit: 1e12, Period: time.Minute}}
	store := newStore(b, engine.WithPolicies(core.Policy{Name: "api", Limits: rate}))
	idempotency := middleware.IdempotencyWith(store, idemOptions{Retention: 5 * time.Second})

	for _, c := range []struct {
		name    string
		handler http.Handler
		newKeys bool
	}{
		{"bare", handler, false},
		{"identify", middleware.Identify(byHeader)(handler), false},
		{"limit", middleware.Limit(store, "api")(handler), false},
		{"limit_inline", middleware.LimitWith(store, limitOptions{Policy: "inline", Limits: rate, Identify: byHeader})(handler), false},
		{"limit_in_flight", middleware.LimitWith(store, limitOptions{Policy: "flight", Limits: inFlight(10)})(handler), false},
		{"shed", middleware.Shed(100)(handler), false},
		{"idempotency_replay", idempotency(handler), false},
		{"idempotency_first", idempotency(handler), true},
	} {
		keys := 0
		b.Run(c.name, func(b *testing.B) {
			r := request("POST", "/orders", order, "Idempotency-Key", "k", "Content-Type", "application/json", "X-Tenant", "acme", "X-Caller", "ann")
			body, w := strings.NewReader(order), &benchWriter{header: http.Header{}}
			r.Body = io.NopCloser(body)
			b.ReportAllocs()
			for b.Loop() {
				if keys++; c.newKeys {
					r.Header["Idempotency-Key"][0] = strconv.Itoa(keys)
				}
				body.Reset(order)
				clear(w.header)
				if c.handler.ServeHTTP(w, r); w.status != http.StatusCreated {
					b.Fatalf("got %d", w.status)
				}
			}
		})
	}
}

func TestAPlainCountAllocatesLittle(t *testing.T) {
	rate := []core.Limit{{Name: "rate", Algorithm: core.SlidingWindow, Limit: 1e12, Period: time.Minute}}
	store := newStore(t, engine.WithPolicies(core.Policy{Name: "api", Limits: rate}))
	handler := middleware.Limit(store, "api")(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	r, w := request("GET", "/", ""), &benchWriter{header: http.Header{}}
	least := math.Inf(1) // under the race detector, pools drop some of what they get
	for range 100 {
		least = min(least, testing.AllocsPerRun(1, func() {
			clear(w.header)
			handler.ServeHTTP(w, r)
		}))
	}
	if least > 4 {
		t.Errorf("%v allocations; want the deadline, the statuses, the writer and the headers", least)
	}
}

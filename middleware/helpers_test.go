package middleware_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

var (
	silent   = slog.New(slog.DiscardHandler)
	byHeader = middleware.By(middleware.FromHeader("X-Tenant"), middleware.FromHeader("X-Caller"))
)

// newStore opens an engine in memory. In a synctest bubble it runs on the bubble's clock.
func newStore(tb testing.TB, opts ...engine.Option) *engine.Engine {
	tb.Helper()
	store, err := engine.Open("", opts...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { store.Close() })
	return store
}

// request builds a request. headers alternate between name and value.
func request(method, target, body string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func send(h http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return w
}

// post sends a POST with an idempotency key.
func post(h http.Handler, key, body string, headers ...string) *httptest.ResponseRecorder {
	return send(h, request(http.MethodPost, "/orders", body, append(headers, "Idempotency-Key", key)...))
}

// inBackground starts f and returns a function that waits for its result.
func inBackground[T any](f func() T) func() T {
	result := make(chan T, 1)
	go func() { result <- f() }()
	return func() T { return <-result }
}

// statusCounts makes n requests at once and counts their statuses.
func statusCounts(n int, do func(i int) *httptest.ResponseRecorder) map[int]int {
	answers := make([]func() *httptest.ResponseRecorder, n)
	for i := range n {
		answers[i] = inBackground(func() *httptest.ResponseRecorder { return do(i) })
	}
	counts := map[int]int{}
	for _, answer := range answers {
		counts[answer().Code]++
	}
	return counts
}

func serve(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

// recovering turns a panic into a 500, as an application's outermost middleware would.
func recovering(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if recover() != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}()
		next.ServeHTTP(w, r)
	})
}

func wantStatus(t *testing.T, w *httptest.ResponseRecorder, status int) {
	t.Helper()
	if w.Code != status {
		t.Fatalf("got %d %.300s, want %d", w.Code, w.Body, status)
	}
}

func wantProblem(t *testing.T, w *httptest.ResponseRecorder, typ problem.Type) problem.Problem {
	t.Helper()
	var p problem.Problem
	if err := json.Unmarshal(w.Body.Bytes(), &p); err != nil || p.Type != typ || w.Code != problem.New(typ, "").Status {
		t.Fatalf("got %d %.300s, want %s", w.Code, w.Body, typ)
	}
	return p
}

func wantHeader(t *testing.T, w *httptest.ResponseRecorder, name string, want ...string) {
	t.Helper()
	if got := w.Result().Header.Values(name); !slices.Equal(got, want) {
		t.Errorf("%s is %q, want %q", name, got, want)
	}
}

// events collects the outcomes that an observer is told.
type events struct {
	mu   sync.Mutex
	seen []middleware.Event
}

func (e *events) observe(_ context.Context, event middleware.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.seen = append(e.seen, event)
}

func (e *events) want(t *testing.T, outcomes ...string) []middleware.Event {
	t.Helper()
	e.mu.Lock()
	defer e.mu.Unlock()
	if !slices.EqualFunc(e.seen, outcomes, func(e middleware.Event, outcome string) bool { return e.Outcome == outcome }) {
		t.Fatalf("got events %+v, want %q", e.seen, outcomes)
	}
	return slices.Clone(e.seen)
}

// A flakyLink is what lies between a process and the store.
type flakyLink int32

const (
	flakyHealthy   flakyLink = iota
	flakyDown                // refuses at once
	flakyStalled             // accepts and never answers
	flakyReplyLost           // the call takes effect, but its reply never comes
	flakySlow                // the call takes a second to arrive
)

// flakyStore is one process's view of a real engine, over a link that can fail.
type flakyStore struct {
	engine *engine.Engine
	link   atomic.Int32
}

func (s *flakyStore) set(link flakyLink) { s.link.Store(int32(link)) }

func (s *flakyStore) over(ctx context.Context, call func() error) error {
	switch flakyLink(s.link.Load()) {
	case flakyDown:
		return fmt.Errorf("dial: %w: %w", core.ErrUnavailable, core.ErrNotSent)
	case flakyReplyLost:
		_ = call()
		fallthrough
	case flakyStalled:
		<-ctx.Done()
		return ctx.Err()
	case flakySlow:
		time.Sleep(time.Second)
	}
	return call()
}

func (s *flakyStore) Begin(ctx context.Context, key string, req core.Request) (claim core.Claim, err error) {
	err = s.over(ctx, func() error { claim, err = s.engine.Begin(ctx, key, req); return err })
	return claim, err
}

func (s *flakyStore) Renew(ctx context.Context, key string, token core.Token) error {
	return s.over(ctx, func() error { return s.engine.Renew(ctx, key, token) })
}

func (s *flakyStore) Complete(ctx context.Context, key string, token core.Token, result []byte) error {
	return s.over(ctx, func() error { return s.engine.Complete(ctx, key, token, result) })
}

func (s *flakyStore) Abort(ctx context.Context, key string, token core.Token) error {
	return s.over(ctx, func() error { return s.engine.Abort(ctx, key, token) })
}

func (s *flakyStore) Abandon(ctx context.Context, key string, token core.Token) error {
	return s.over(ctx, func() error { return s.engine.Abandon(ctx, key, token) })
}

func (s *flakyStore) Check(ctx context.Context, subject core.Subject, charge core.Charge) (d core.Decision, err error) {
	err = s.over(ctx, func() error { d, err = s.engine.Check(ctx, subject, charge); return err })
	return d, err
}

func (s *flakyStore) Adjust(ctx context.Context, subject core.Subject, delta core.Charge) error {
	return s.over(ctx, func() error { return s.engine.Adjust(ctx, subject, delta) })
}

func (s *flakyStore) RenewPermit(ctx context.Context, subject core.Subject, permit core.Token) error {
	return s.over(ctx, func() error { return s.engine.RenewPermit(ctx, subject, permit) })
}

func (s *flakyStore) ReleasePermit(ctx context.Context, subject core.Subject, permit core.Token) error {
	return s.over(ctx, func() error { return s.engine.ReleasePermit(ctx, subject, permit) })
}

package middleware_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

type asker = func(context.Context, middleware.Question) (middleware.Resolution, error)

// A forgetful service loses the answer of each first attempt.
type forgetful struct {
	http.Handler
	asked, runs, failures atomic.Int64
}

func newForgetful(store *engine.Engine, opts middleware.IdempotencyOptions, ask asker) *forgetful {
	s := new(forgetful)
	opts.Identify, opts.Logger = byHeader, silent
	opts.Observer = func(_ context.Context, e middleware.Event) {
		if e.Outcome == middleware.IdempotencyUnresolved && e.Err != nil {
			s.failures.Add(1)
		}
	}
	opts.Resolver.Name += "shop"
	opts.Resolver.Ask = func(ctx context.Context, q middleware.Question) (middleware.Resolution, error) {
		s.asked.Add(1)
		return ask(ctx, q)
	}
	s.Handler = middleware.IdempotencyWith(store, opts)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.runs.Add(1)
		if middleware.Attempt(r.Context()) == 1 {
			middleware.OutcomeUnknown(r.Context())
		}
		fmt.Fprint(w, "attempt ", middleware.Attempt(r.Context()))
	}))
	return s
}

func (s *forgetful) want(t *testing.T, asked, runs int64) {
	t.Helper()
	if s.asked.Load() != asked || s.runs.Load() != runs {
		t.Fatalf("%d questions and %d runs, want %d and %d", s.asked.Load(), s.runs.Load(), asked, runs)
	}
}

func answering(r middleware.Resolution, err error) asker {
	return func(context.Context, middleware.Question) (middleware.Resolution, error) { return r, err }
}

func TestResolverIsAskedOnceAmongRetries(t *testing.T) {
	for want, c := range map[string]struct {
		answer middleware.Resolution
		runs   int64
	}{
		"paid":      {middleware.Resolution{Status: 200, Body: []byte("paid")}, 1},
		"attempt 2": {middleware.Resolution{NotRun: true}, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newForgetful(newStore(t), middleware.IdempotencyOptions{Wait: time.Minute}, func(context.Context, middleware.Question) (middleware.Resolution, error) {
				time.Sleep(3 * time.Second)
				return c.answer, nil
			})
			post(s, "k", "")
			counts := statusCounts(20, func(int) *httptest.ResponseRecorder { return post(s, "k", "") })
			if got := post(s, "k", "").Body.String(); counts[200] != 20 || got != want {
				t.Errorf("statuses %v, and then %q", counts, got)
			}
			s.want(t, 1, c.runs)
		})
	}
}

func TestResolverWithoutAnAnswerChangesNothing(t *testing.T) {
	for name, ask := range map[string]asker{
		"error":      answering(middleware.Resolution{NotRun: true}, errors.New("down")),
		"nothing":    answering(middleware.Resolution{}, nil),
		"both":       answering(middleware.Resolution{NotRun: true, Status: 200}, nil),
		"not final":  answering(middleware.Resolution{Status: 100}, nil),
		"bad header": answering(middleware.Resolution{Status: 200, Header: http.Header{"A": {"b\r\nC: d"}}}, nil),
		"too large":  answering(middleware.Resolution{Status: 200, Body: make([]byte, core.MaxResultSize)}, nil),
		"panic":      func(context.Context, middleware.Question) (middleware.Resolution, error) { panic("bug") },
		"late": func(ctx context.Context, _ middleware.Question) (middleware.Resolution, error) {
			<-ctx.Done()
			return middleware.Resolution{NotRun: true}, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newForgetful(newStore(t), middleware.IdempotencyOptions{Wait: time.Minute}, ask)
				post(s, "k", "")
				statusCounts(5, func(int) *httptest.ResponseRecorder { return post(s, "k", "") })
				w := post(s, "k", "")
				wantProblem(t, w, problem.OutcomeUnknown)
				wantHeader(t, w, "Retry-After", "1")
				s.want(t, s.failures.Load(), 1)
				s.want(t, 1, 1)
			})
		})
	}
}

func TestKeysThatNobodyRetriesAreResolved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, stop := newStore(t), make(chan struct{})
		old := newForgetful(store, middleware.IdempotencyOptions{Resolver: middleware.Resolver{Done: stop}}, answering(middleware.Resolution{}, nil))
		other := newForgetful(store, middleware.IdempotencyOptions{Resolver: middleware.Resolver{Name: "other "}}, answering(middleware.Resolution{NotRun: true}, nil))
		target := "/" + strings.Repeat("a%2F", 200) + "?b=c%20d"
		pay := func(h http.Handler) *httptest.ResponseRecorder {
			return send(h, request("PUT", target, "", "Idempotency-Key", `"k: 1"`, "X-Tenant", "a:b", "X-Caller", "é"))
		}
		pay(old)
		time.Sleep(200 * time.Second)
		old.want(t, 7, 1)
		close(stop)
		time.Sleep(time.Hour)
		old.want(t, 7, 1)

		s := newForgetful(store, middleware.IdempotencyOptions{}, func(_ context.Context, q middleware.Question) (middleware.Resolution, error) {
			if want := (middleware.Question{Key: "k: 1", Tenant: "a:b", Caller: "é", Attempt: 1, Method: "PUT", Host: "example.com", Target: target}); q != want {
				t.Errorf("asked %+v", q)
			}
			return middleware.Resolution{Status: 201, Header: http.Header{"location": {"/1"}, "Set-Cookie": {"a=b"}}}, nil
		})
		time.Sleep(time.Minute)
		s.want(t, 1, 0)
		other.want(t, 0, 0)
		w := pay(s)
		wantStatus(t, w, 201)
		wantHeader(t, w, "Location", "/1")
		wantHeader(t, w, "Set-Cookie")
	})
}

func TestWrongResolvers(t *testing.T) {
	ask := answering(middleware.Resolution{}, nil)
	for _, opts := range []middleware.IdempotencyOptions{
		{Resolver: middleware.Resolver{Ask: ask}},
		{Resolver: middleware.Resolver{Name: "shop"}},
		{Resolver: middleware.Resolver{Name: "shop", Ask: ask}, OnUnknown: core.Retry},
	} {
		if err := opts.Validate(); !errors.Is(err, core.ErrInvalid) {
			t.Errorf("%+v: %v", opts, err)
		}
	}
}

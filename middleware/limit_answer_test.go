package middleware_test

import (
	"context"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/middleware"
)

var bodyUsage = limitOptions{
	Limits:    tokenLimit,
	Units:     func(*http.Request) map[string]int64 { return map[string]int64{"tokens": 500} },
	UsageJSON: map[string][]string{"tokens": {"/usage/total_tokens"}},
}

func TestUsageIsReadFromTheAnswer(t *testing.T) {
	const few, many = `{"usage":{"total_tokens":30}}`, `{"usage":{"total_tokens":900}}`
	for name, c := range map[string]struct {
		status     int
		kind, body string
		then       func(*http.Request)
		want       int64
		missing    bool
	}{
		"JSON":               {status: 200, kind: "application/json; charset=utf-8", body: few, want: 30},
		"events":             {status: 200, kind: "text/event-stream", body: "data: " + many + "\n\n", want: 900},
		"none":               {status: 200, kind: "application/json", body: "{}", want: 500, missing: true},
		"another type":       {status: 200, kind: "audio/mpeg", body: few, want: 500, missing: true},
		"text cannot lower":  {status: 200, kind: "text/plain", body: few, want: 500},
		"text can raise":     {status: 200, kind: "text/plain", body: many, want: 900},
		"an error":           {status: 429, kind: "text/html", want: 0},
		"an error with use":  {status: 500, body: few, want: 30},
		"an unknown outcome": {status: 504, want: 500, missing: true},
		"broken off early":   {status: 200, body: few, then: func(*http.Request) { panic("boom") }, want: 500, missing: true},
		"broken off late":    {status: 200, body: many, then: func(*http.Request) { panic("boom") }, want: 900, missing: true},
		"reported":           {status: 200, body: few, then: func(r *http.Request) { middleware.ReportUsage(r.Context(), "tokens", 7) }, want: 7},
	} {
		t.Run(name, func(t *testing.T) {
			var seen events
			store, opts := newStore(t), bodyUsage
			opts.Observer = seen.observe
			visit(recovering(limited(store, opts, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", c.kind)
				w.WriteHeader(c.status)
				if _, _ = io.WriteString(w, c.body); c.then != nil {
					c.then(r)
				}
			}))), "X-Tenant", "acme")

			if wantTokensUsed(t, store, c.want); c.missing {
				seen.want(t, middleware.LimitAllowed, middleware.LimitUsageMissing)
			} else {
				seen.want(t, middleware.LimitAllowed)
			}
		})
	}
}

func TestAStreamOutlivesItsClientWhileItWrites(t *testing.T) {
	for _, c := range []struct {
		kind        string
		pause, want time.Duration
	}{
		{"text/event-stream", 7 * time.Minute, time.Hour},
		{"text/event-stream", 11 * time.Minute, 10 * time.Minute},
		{"audio/mpeg", time.Minute, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, hangUp := context.WithCancel(t.Context())
			defer hangUp()
			h := limited(newStore(t), bodyUsage, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", c.kind)
				for r.Context().Err() == nil {
					_, _ = io.WriteString(w, "data: {}\n\n")
					hangUp()
					select {
					case <-time.After(c.pause):
					case <-r.Context().Done():
					}
				}
			}))
			start := time.Now()
			if send(h, request("GET", "/", "").WithContext(ctx)); time.Since(start) != c.want {
				t.Errorf("%+v: the handler ran for %v", c, time.Since(start))
			}
		})
	}
}

package middleware_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func TestThePermitIsBackBeforeTheAnswerEnds(t *testing.T) {
	for _, c := range []struct {
		method       string
		status, size int
	}{{"GET", 200, 1}, {"GET", 200, 100_000}, {"GET", 200, 0}, {"GET", 204, 0}, {"HEAD", 200, 10}} {
		done := make(chan struct{})
		body, limits := strings.Repeat("x", c.size), []core.Limit{{Algorithm: core.Concurrency, Limit: 1}}
		address := serve(t, limited(newStore(t), limitOptions{Limits: limits}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", strconv.Itoa(c.size))
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, body)
			w.(http.Flusher).Flush()
			<-done // the client has its answer long before the handler returns
		})))
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
		for range 3 {
			r, _ := http.NewRequestWithContext(t.Context(), c.method, address, nil)
			answer, err := client.Do(r)
			if err != nil {
				t.Error(err)
				break
			}
			got, err := io.ReadAll(answer.Body)
			answer.Body.Close()
			if err != nil || answer.StatusCode != c.status || c.method == "GET" && string(got) != body {
				t.Errorf("%+v: got %d with %d bytes, %v", c, answer.StatusCode, len(got), err)
			}
		}
		close(done)
	}
}

func TestAnUnflushedAnswerKeepsItsPermit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := limited(newStore(t), limitOptions{Limits: inFlight(1)}, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "2")
			_, _ = io.WriteString(w, "ok")
			sleeper(w, r)
		}))
		first := occupy(h, 1)
		wantStatus(t, visit(h), 429)
		first()
		if got := visit(h).Body.String(); got != "ok" {
			t.Errorf("got %q", got)
		}
	})
}

var trailerUsage = limitOptions{
	Limits:       tokenLimit,
	Units:        func(*http.Request) map[string]int64 { return map[string]int64{"tokens": 500} },
	UsageHeaders: map[string]string{"tokens": "X-Tokens"},
}

func TestHangingUpDoesNotDodgeATrailer(t *testing.T) {
	left, served := make(chan struct{}), make(chan struct{})
	upstream, _ := url.Parse(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", "X-Tokens")
		w.(http.Flusher).Flush()
		<-left
		for range 200 {
			if _, err := w.Write(make([]byte, 10_000)); err != nil || r.Context().Err() != nil {
				return
			}
		}
		w.Header().Set("X-Tokens", "9000")
	})))
	store := newStore(t)
	h := limited(store, trailerUsage, httputil.NewSingleHostReverseProxy(upstream))
	address := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(served)
		context.AfterFunc(r.Context(), func() { close(left) })
		r.Header.Set("X-Tenant", "acme")
		h.ServeHTTP(w, r)
	}))
	r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	answer, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	answer.Body.Close()
	<-served
	wantTokensUsed(t, store, 9000)
}

func TestAHandlerOutlivesItsClientOnlyForItsUsage(t *testing.T) {
	for header, want := range map[string]time.Duration{"X-Other": time.Minute + time.Second, "X-Tokens": time.Second} {
		synctest.Test(t, func(t *testing.T) {
			h := limited(newStore(t), trailerUsage, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set(header, "1")
				w.WriteHeader(http.StatusOK)
				<-r.Context().Done()
			}))
			ctx, hangUp := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, hangUp)
			began := time.Now()
			h.ServeHTTP(httptest.NewRecorder(), request("GET", "/", "").WithContext(ctx))
			if took := time.Since(began); took != want {
				t.Errorf("with %s the handler ran for %v, want %v", header, took, want)
			}
		})
	}
}

func TestAHandlersRateLimitItemRepeatsNoName(t *testing.T) {
	for name, answer := range map[string]func(http.ResponseWriter){
		"nothing": func(http.ResponseWriter) {},
		"status":  func(w http.ResponseWriter) { w.WriteHeader(http.StatusCreated) },
		"body":    func(w http.ResponseWriter) { _, _ = io.WriteString(w, "x") },
		"file":    func(w http.ResponseWriter) { _, _ = io.CopyN(w, strings.NewReader("x"), 1) },
		"flush":   func(w http.ResponseWriter) { w.(http.Flusher).Flush() },
	} {
		limits := []core.Limit{{Name: "rate", Limit: 5, Period: time.Minute}}
		handler := limited(newStore(t), limitOptions{Limits: limits}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Add("RateLimit", `"rate";r=1, "own";r=2`)
			w.Header().Add("RateLimit-Policy", `"rate";q=9`)
			answer(w)
		}))
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		sent := w.Result().Header
		got := strings.Join(append(sent.Values("RateLimit"), sent.Values("RateLimit-Policy")...), " | ")
		if want := `"rate";r=4;t=60;a=4;w=60 | "upstream-rate";r=1, "own";r=2 | "rate";q=5;w=60 | "upstream-rate";q=9`; got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

// Gin's Stream panics without it.
func TestALimitedHandlerHearsOfAClosedConnection(t *testing.T) {
	limits, heard := []core.Limit{{Limit: 5, Period: time.Minute}}, make(chan bool)
	address := serve(t, limited(newStore(t), limitOptions{Limits: limits}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		closed := w.(interface{ CloseNotify() <-chan bool }).CloseNotify()
		w.(http.Flusher).Flush()
		heard <- <-closed
	})))
	r, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	answer, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	answer.Body.Close()
	if !<-heard {
		t.Error("the handler was not told")
	}
}

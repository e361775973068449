package middleware_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
	"time"

	chimiddleware "github.com/go-chi/chi/v5/middleware"

	"github.com/penstock-gateway/penstock/middleware"
)

func cacheServer(t *testing.T, h http.Handler) string {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

func cacheOpen(t *testing.T, r *http.Request) *http.Response {
	t.Helper()
	resp, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { resp.Body.Close() })
	return resp
}

func cacheRequest(t *testing.T, url string, headers ...string) *http.Request {
	r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	if err != nil {
		t.Fatal(err)
	}
	cacheAddHeaders(r.Header, headers)
	return r
}

func cacheBody(t *testing.T, resp *http.Response) string {
	t.Helper()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestCacheNeverHoldsBackAStream(t *testing.T) {
	for _, contentType := range []string{"text/event-stream", "application/x-ndjson"} {
		ended := make(chan struct{}, 2)
		rig := newCacheRig(t, func(w http.ResponseWriter, r *http.Request, run int64) {
			w.Header().Set("Content-Type", contentType)
			fmt.Fprintln(w, run)
			control := http.NewResponseController(w)
			if control.Flush() != nil || control.SetWriteDeadline(time.Time{}) != nil {
				t.Error("the response controller does not work")
			}
			<-r.Context().Done()
			ended <- struct{}{}
		})
		url := cacheServer(t, rig.instance(middleware.CacheOptions{TTL: time.Minute, Wait: 2 * time.Second}))
		streams := []*http.Response{cacheOpen(t, cacheRequest(t, url)), cacheOpen(t, cacheRequest(t, url))}
		for i, resp := range streams {
			if line, err := bufio.NewReader(resp.Body).ReadString('\n'); line != fmt.Sprintln(i+1) {
				t.Errorf("%s: read %q, %v", contentType, line, err)
			}
			resp.Body.Close()
			<-ended
		}
	}
}

func TestCacheKeepsHintsAndTrailers(t *testing.T) {
	for _, control := range []string{"public", "private"} {
		rig := newCacheRig(t, func(w http.ResponseWriter, _ *http.Request, _ int64) {
			w.Header().Set("Link", "</a.css>; rel=preload")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Del("Link")
			w.Header().Set("Cache-Control", control)
			w.Header().Set("Trailer", "X-Sum")
			fmt.Fprint(w, "body")
			w.Header().Set("X-Sum", "42")
		})
		url := cacheServer(t, rig.instance(cacheMinute))
		var hint string
		trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
			hint = h.Get("Link")
			return nil
		}}
		for range 2 {
			resp := cacheOpen(t, cacheRequest(t, url).WithContext(httptrace.WithClientTrace(t.Context(), trace)))
			if body := cacheBody(t, resp); body != "body" || hint == "" || resp.Header.Get("Link") != "" ||
				fmt.Sprint(resp.Trailer) != "map[X-Sum:[42]]" {
				t.Errorf("%s: got %q with the hint %q, %v and %v", control, body, hint, resp.Header, resp.Trailer)
			}
		}
	}
}

func TestCacheLetsHandlersHijack(t *testing.T) {
	rig := newCacheRig(t, func(w http.ResponseWriter, _ *http.Request, run int64) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nv%d", run)
	})
	url := cacheServer(t, rig.instance(cacheMinute))
	for i, headers := range [][]string{nil, nil, {"Upgrade", "websocket"}} {
		if got := cacheBody(t, cacheOpen(t, cacheRequest(t, url, headers...))); got != fmt.Sprint("v", i+1) {
			t.Errorf("request %d: got %q", i+1, got)
		}
	}
}

func TestCacheWithCompression(t *testing.T) {
	page := strings.Repeat("compressible ", 1000)
	compress := chimiddleware.Compress(5)
	for _, inside := range []bool{true, false} {
		rig := newCacheRig(t, func(w http.ResponseWriter, _ *http.Request, _ int64) {
			w.Header().Set("Content-Type", "text/plain")
			fmt.Fprint(w, page)
		})
		cache := middleware.Cache(rig.store, time.Minute)
		handler, runs := compress(cache(rig)), int64(1)
		if inside {
			handler, runs = cache(compress(rig)), 2
		}
		url := cacheServer(t, handler)
		for range 2 {
			zipped := cacheOpen(t, cacheRequest(t, url))
			plain := cacheOpen(t, cacheRequest(t, url, "Accept-Encoding", "identity"))
			if !zipped.Uncompressed || cacheBody(t, zipped) != page || cacheBody(t, plain) != page {
				t.Errorf("inside=%t: got %v and %v", inside, zipped.Header, plain.Header)
			}
		}
		rig.wantRuns(runs)
	}
}

func TestCacheDoesNotWaitOnTheFillersClient(t *testing.T) {
	page := strings.Repeat("x", 4<<20)
	rig := newCacheRig(t, func(w http.ResponseWriter, _ *http.Request, _ int64) { fmt.Fprint(w, page) })
	url := cacheServer(t, rig.instance(cacheMinute))
	cacheOpen(t, cacheRequest(t, url)) // never read
	if cacheBody(t, cacheOpen(t, cacheRequest(t, url))) != page {
		t.Error("the second client did not get the page")
	}
	rig.wantRuns(1)
}

func BenchmarkCache(b *testing.B) {
	page := []byte(strings.Repeat("x", 4096))
	bare := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		_, _ = w.Write(page)
	})
	run := func(name string, h http.Handler) {
		b.Run(name, func(b *testing.B) {
			r, w := httptest.NewRequest(http.MethodGet, "/catalog?page=2", nil), cacheSink{}
			b.ReportAllocs()
			for b.Loop() {
				clear(w)
				h.ServeHTTP(w, r)
			}
		})
	}
	run("bare", bare)
	run("hit", middleware.Cache(newCacheRig(b, nil).store, time.Hour)(bare))
}

// A cacheSink is a response writer that costs next to nothing.
type cacheSink http.Header

func (s cacheSink) Header() http.Header       { return http.Header(s) }
func (cacheSink) WriteHeader(int)             {}
func (cacheSink) Write(p []byte) (int, error) { return len(p), nil }

func TestCacheIgnoresAGetWithABody(t *testing.T) {
	for name, http2 := range map[string]bool{"chunked": false, "HTTP/2 without a length": true} {
		t.Run(name, func(t *testing.T) {
			rig := newCacheRig(t, func(w http.ResponseWriter, r *http.Request, _ int64) { _, _ = io.Copy(w, r.Body) })
			server := httptest.NewUnstartedServer(rig.instance(cacheMinute))
			server.EnableHTTP2 = http2
			server.StartTLS()
			defer server.Close()

			for _, query := range []string{"first", "second"} {
				r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, io.NopCloser(strings.NewReader(query)))
				if err != nil {
					t.Fatal(err)
				}
				response, err := server.Client().Do(r)
				if err != nil {
					t.Fatal(err)
				}
				body, err := io.ReadAll(response.Body)
				response.Body.Close()
				if err != nil || string(body) != query {
					t.Errorf("asked for %q and got %q, %v", query, body, err)
				}
			}
		})
	}
}

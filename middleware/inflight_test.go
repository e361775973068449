package middleware_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

// bound changes a pool of the process, so the test must not be parallel.
func bound(t *testing.T, pool *inflight.Pool, size int64) (restore func()) {
	old, used := pool.SetBound(size), pool.Read().Used
	restore = func() { pool.SetBound(old) }
	t.Cleanup(func() {
		if restore(); pool.Read().Used > used {
			t.Errorf("room was not given back: %+v", pool.Read())
		}
	})
	return restore
}

var largeText = strings.Repeat("0123456789", 20_000)

func TestAHandlerThatHasRunKeepsItsRecordWithoutRoom(t *testing.T) {
	runs := 0
	h := middleware.Idempotency(newStore(t))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		runs++
		w.Header().Set("Content-Length", strconv.Itoa(len(largeText)+int(r.ContentLength)))
		_, _ = io.WriteString(w, largeText)
		_, _ = io.Copy(w, r.Body)
	}))
	want := func(key, body string) {
		t.Helper()
		if w := post(h, key, body); w.Code != http.StatusOK || w.Body.String() != largeText+body {
			t.Fatalf("got %d with %d bytes", w.Code, w.Body.Len())
		}
	}
	bound(t, inflight.Bodies, 0)
	restore := bound(t, inflight.Spill, 0)
	wantProblem(t, post(h, "upload", largeText), problem.Overloaded)
	want("payment", "small")
	wantProblem(t, post(h, "payment", "small"), problem.Overloaded)

	restore()
	want("payment", "small")
	want("upload", largeText)
	want("upload", largeText)
	wantProblem(t, post(h, "upload", largeText+"!"), problem.KeyReused)
	if runs != 2 {
		t.Errorf("the handler ran %d times, want 2", runs)
	}
}

func TestALargePageBypassesTheCacheWithoutRoom(t *testing.T) {
	runs := 0
	h := middleware.Cache(newStore(t), time.Hour)(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		runs++
		_, _ = io.WriteString(w, largeText[:1000])
		_, _ = io.WriteString(w, largeText[1000:])
	}))
	want := func(total int) {
		t.Helper()
		if w := send(h, request(http.MethodGet, "/", "")); w.Body.String() != largeText || runs != total {
			t.Fatalf("got %d bytes after %d runs, want %d runs", w.Body.Len(), runs, total)
		}
	}
	restore := bound(t, inflight.Pages, 0)
	want(1)
	restore()
	want(2)
	want(2)
	bound(t, inflight.Pages, 0)
	want(3)
}

package middleware_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"strconv"
	"strings"
	"testing"
	"time"

	chimw "github.com/go-chi/chi/v5/middleware"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

// postOver sends a POST with the key "k" over a socket.
func postOver(ctx context.Context, t *testing.T, url string, headers ...string) *http.Response {
	t.Helper()
	r := request("POST", url, "", append(headers, "Idempotency-Key", "k")...).WithContext(ctx)
	r.RequestURI = ""
	res, err := http.DefaultClient.Do(r)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { res.Body.Close() })
	return res
}

func wantBody(t *testing.T, body io.Reader, want string) {
	t.Helper()
	if got, err := io.ReadAll(body); err != nil || string(got) != want {
		t.Fatalf("got %.100q, %v; want %.100q", got, err, want)
	}
}

func TestOnlyTheHandlersHeadersAreStored(t *testing.T) {
	inner := (&orders{first: func(w http.ResponseWriter, _ *http.Request) {
		h := w.Header()
		h.Add("Vary", "Accept")
		h.Set("Cache-Control", "private")
		h.Set("Set-Cookie", "session=1")
		h.Set("Connection", "X-Hop")
		h.Set("X-Hop", "1")
		h["X-Many"] = []string{"b", "a"}
		w.WriteHeader(http.StatusCreated)
		h.Set("X-Too-Late", "1")
	}}).behind(newStore(t), idemOptions{})
	h := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Vary", "Origin")
		w.Header().Set("Cache-Control", "no-store")
		if origin := r.Header.Get("Origin"); origin != "" {
			w.Header().Set("Access-Control-Allow-Origin", origin)
		}
		inner.ServeHTTP(w, r)
	})

	first := post(h, "k", "", "Origin", "https://a.example")
	wantHeader(t, first, "Set-Cookie", "session=1")
	retry := post(h, "k", "", "Origin", "https://b.example")
	wantHeader(t, retry, "Access-Control-Allow-Origin", "https://b.example")
	wantHeader(t, post(h, "k", ""), "Access-Control-Allow-Origin")
	for _, name := range []string{"Set-Cookie", "Connection", "X-Hop"} {
		wantHeader(t, retry, name)
	}
	for _, w := range []*httptest.ResponseRecorder{first, retry} {
		wantHeader(t, w, "Vary", "Origin", "Accept")
		wantHeader(t, w, "Cache-Control", "private")
		wantHeader(t, w, "X-Many", "b", "a")
		wantHeader(t, w, "X-Too-Late")
	}
}

func TestAnswerTooLargeToStore(t *testing.T) {
	for name, c := range map[string]struct{ header, body int }{"body": {0, 3000}, "with its headers": {500, 900}} {
		t.Run(name, func(t *testing.T) {
			body := strings.Repeat("x", c.body)
			o := orders{first: func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("X-Padding", strings.Repeat("x", c.header))
				w.Header().Set("Content-Length", strconv.Itoa(c.body))
				w.WriteHeader(http.StatusCreated)
				_, _ = io.CopyBuffer(w, struct{ io.Reader }{strings.NewReader(body)}, make([]byte, 700))
			}}
			h := o.behind(newStore(t), idemOptions{MaxResponseSize: 1000})
			wantRun(t, post(h, "k", ""), body)
			if p := wantProblem(t, post(h, "k", ""), problem.ResponseTooLarge); p.OriginalStatus != 201 {
				t.Errorf("got %+v", p)
			}
			o.wantRuns(t, 1)
		})
	}
}

// spyingStore looks at the client's side at the moment of saving.
type spyingStore struct {
	core.Replays
	spy func()
}

func (s spyingStore) Complete(ctx context.Context, key string, token core.Token, result []byte) error {
	s.spy()
	return s.Replays.Complete(ctx, key, token, result)
}

func TestClientLacksTheEndUntilSaved(t *testing.T) {
	for _, c := range []struct {
		status             int
		length, body, sent string
		flushed            bool
	}{
		{200, "5", "hello", "hell", true},
		{200, "", "hello", "hello", true}, // the last chunk comes when ServeHTTP returns
		{200, "0", "", "", false},
		{204, "", "", "", false},
	} {
		w, spied := httptest.NewRecorder(), false
		store := spyingStore{newStore(t), func() {
			if spied = true; w.Body.String() != c.sent || w.Flushed != c.flushed {
				t.Errorf("%+v: before the save the client had %q, flushed: %t", c, w.Body, w.Flushed)
			}
		}}
		o := orders{first: func(w http.ResponseWriter, _ *http.Request) {
			if c.length != "" {
				w.Header().Set("Content-Length", c.length)
			}
			w.WriteHeader(c.status)
			fmt.Fprint(w, c.body)
			w.(http.Flusher).Flush()
		}}
		o.behind(store, idemOptions{}).ServeHTTP(w, request("POST", "/", "", "Idempotency-Key", "k"))
		if !spied || w.Code != c.status || w.Body.String() != c.body {
			t.Errorf("%+v: got %d %q, saved: %t", c, w.Code, w.Body, spied)
		}
	}
}

func TestUnsavedStreamIsCut(t *testing.T) {
	link := &flakyStore{engine: newStore(t)}
	defer link.set(flakyHealthy)
	o := &orders{first: func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "all of it")
		w.(http.Flusher).Flush()
		link.set(flakyDown)
	}}
	url := serve(t, middleware.IdempotencyWith(link, idemOptions{SaveWait: time.Millisecond, Logger: silent})(o))
	if body, err := io.ReadAll(postOver(t.Context(), t, url).Body); err == nil {
		t.Errorf("the client took %q for a whole answer", body)
	}
}

func TestStreamsHintsAndTrailers(t *testing.T) {
	received := make(chan struct{})
	o := &orders{first: func(w http.ResponseWriter, _ *http.Request) {
		control := http.NewResponseController(w)
		if err := control.SetWriteDeadline(time.Now().Add(time.Hour)); err != nil {
			t.Error(err)
		}
		w.Header().Set("Link", "</a.css>; rel=preload")
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Trailer", "X-Sum")
		w.WriteHeader(http.StatusAccepted)
		fmt.Fprint(w, "data: 1\n")
		_ = control.Flush()
		select {
		case <-received:
		case <-t.Context().Done():
		}
		fmt.Fprint(w, "data: 2\n")
		w.Header().Set("X-Sum", "3")
		w.Header().Set(http.TrailerPrefix+"X-Count", "2")
	}}
	url := serve(t, o.behind(newStore(t), idemOptions{}))

	var hint string
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	first := postOver(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		Got1xxResponse: func(status int, h textproto.MIMEHeader) error { hint = fmt.Sprint(status, h["Link"]); return nil },
	}), t, url)
	wantBody(t, io.LimitReader(first.Body, 8), "data: 1\n")
	close(received)
	wantBody(t, first.Body, "data: 2\n")
	if hint != "103 [</a.css>; rel=preload]" {
		t.Errorf("hint: %s", hint)
	}

	retry := postOver(ctx, t, url)
	wantBody(t, retry.Body, "data: 1\ndata: 2\n")
	for _, res := range []*http.Response{first, retry} {
		if res.StatusCode != http.StatusAccepted || len(res.Header["Link"]) != 1 || fmt.Sprint(res.Trailer) != "map[X-Count:[2] X-Sum:[3]]" {
			t.Errorf("got %d, header %v, trailer %v", res.StatusCode, res.Header, res.Trailer)
		}
	}
}

func TestHijackedRequestRunsOnce(t *testing.T) {
	o := &orders{first: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "Upgrade")
		w.Header().Set("Upgrade", "echo")
		w.WriteHeader(http.StatusSwitchingProtocols)
		conn, rw, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		line, _ := rw.ReadString('\n')
		fmt.Fprint(conn, line)
	}}
	url := serve(t, o.behind(newStore(t), idemOptions{Wait: time.Minute}))

	conn := postOver(t.Context(), t, url, "Connection", "Upgrade", "Upgrade", "echo").Body.(io.ReadWriter)
	fmt.Fprint(conn, "ping\n")
	wantBody(t, bufio.NewReader(conn), "ping\n")
	if retry := postOver(t.Context(), t, url); retry.StatusCode != http.StatusGone {
		t.Errorf("the retry got %d", retry.StatusCode)
	}
}

func TestCompressionOnEitherSide(t *testing.T) {
	text := strings.Repeat("compress me ", 500)
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		fmt.Fprint(w, text)
	})
	compress := chimw.Compress(5)
	for name, h := range map[string]http.Handler{
		"outside": compress(middleware.Idempotency(newStore(t))(handler)),
		"inside":  middleware.Idempotency(newStore(t))(compress(handler)),
	} {
		t.Run(name, func(t *testing.T) {
			url := serve(t, h)
			for range 2 {
				res := postOver(t.Context(), t, url)
				if wantBody(t, res.Body, text); !res.Uncompressed {
					t.Error("it was not compressed")
				}
			}
			wantBody(t, postOver(t.Context(), t, url, "Accept-Encoding", "identity").Body, text)
		})
	}
}

func TestWritesFailAsInNetHTTP(t *testing.T) {
	for want, prepare := range map[error]func(http.ResponseWriter){
		http.ErrBodyNotAllowed: func(w http.ResponseWriter) { w.WriteHeader(http.StatusNoContent) },
		http.ErrContentLength:  func(w http.ResponseWriter) { w.Header().Set("Content-Length", "0") },
	} {
		var got error
		h := (&orders{first: func(w http.ResponseWriter, _ *http.Request) {
			prepare(w)
			_, got = io.WriteString(w, "too much")
		}}).behind(newStore(t), idemOptions{})
		wantRun(t, post(h, "k", ""), "")
		wantReplay(t, post(h, "k", ""), "")
		if !errors.Is(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

package middleware_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/middleware"
)

type idemOptions = middleware.IdempotencyOptions

// orders is a handler whose answer shows which run it came from.
type orders struct {
	runs  atomic.Int32
	first http.HandlerFunc // if set, it has the first run
	takes time.Duration
}

func (o *orders) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	run := o.runs.Add(1)
	if run == 1 && o.first != nil {
		o.first(w, r)
		return
	}
	time.Sleep(o.takes)
	w.Header().Set("Location", fmt.Sprint("/orders/", run))
	w.WriteHeader(http.StatusCreated)
	fmt.Fprintf(w, "run %d, attempt %d", run, middleware.Attempt(r.Context()))
}

func (o *orders) behind(store core.Replays, opts idemOptions) http.Handler {
	opts.Logger = silent
	return recovering(middleware.Identify(byHeader)(middleware.IdempotencyWith(store, opts)(o)))
}

func (o *orders) wantRuns(t *testing.T, n int32) {
	t.Helper()
	if got := o.runs.Load(); got != n {
		t.Errorf("the handler ran %d times, want %d", got, n)
	}
}

func wantRun(t *testing.T, w *httptest.ResponseRecorder, body string) {
	t.Helper()
	if w.Body.String() != body || w.Header().Get("Idempotent-Replayed") != "" {
		t.Fatalf("got %d %v %.300q, want a fresh %q", w.Code, w.Header(), w.Body, body)
	}
}

func wantReplay(t *testing.T, w *httptest.ResponseRecorder, body string) {
	t.Helper()
	if w.Body.String() != body || w.Header().Get("Idempotent-Replayed") != "true" {
		t.Fatalf("got %d %v %.300q, want a replay of %q", w.Code, w.Header(), w.Body, body)
	}
}

const firstRun = "run 1, attempt 1"

func TestRetryGetsTheFirstAnswer(t *testing.T) {
	var seen events
	h := new(orders).behind(newStore(t), idemOptions{Observer: seen.observe})

	wantRun(t, post(h, "k", "{}", "X-Tenant", "acme"), firstRun)
	retry := post(h, `"k"`, "{}", "X-Tenant", "acme")
	wantReplay(t, retry, firstRun)
	wantStatus(t, retry, 201)
	wantHeader(t, retry, "Location", "/orders/1")

	want := middleware.Event{Middleware: middleware.KindIdempotency, Outcome: "replayed", Tenant: "acme", Key: "k"}
	if got := seen.want(t, "stored", "replayed")[1]; got != want {
		t.Errorf("got %+v", got)
	}
}

func TestHandlerSeesKeyAndBody(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s/%d/%s", middleware.IdempotencyKey(r.Context()), middleware.Attempt(r.Context()), body)
	})
	h := middleware.Idempotency(newStore(t))(echo)
	wantRun(t, post(h, `"a b"`, `{"b":1, "a":2}`), `a b/1/{"b":1, "a":2}`)
	wantRun(t, send(h, request("POST", "/", "plain")), "/0/plain")
}

func TestWhichRequestsAreClaimed(t *testing.T) {
	store := newStore(t)
	for method, runs := range map[string]int32{"POST": 1, "PUT": 1, "PATCH": 1, "DELETE": 1, "GET": 2, "OPTIONS": 2} {
		var o orders
		h := o.behind(store, idemOptions{})
		for range 2 {
			wantStatus(t, send(h, request(method, "/", "", "Idempotency-Key", method)), 201)
		}
		o.wantRuns(t, runs)
	}

	var o orders
	h := o.behind(store, idemOptions{Required: true, MaxRequestSize: 4})
	wantProblem(t, send(h, request("POST", "/", "")), problem.KeyMissing)
	for _, key := range []string{"", `""`, `"open`, strings.Repeat("k", 256)} {
		wantProblem(t, post(h, key, ""), problem.KeyInvalid)
	}
	wantProblem(t, post(h, "a", "", "Idempotency-Key", "a"), problem.KeyInvalid)
	wantProblem(t, post(h, "k", "12345"), problem.TooLarge)

	chunked := request("POST", "/orders", "12345", "Idempotency-Key", "k")
	chunked.ContentLength = -1
	wantProblem(t, send(h, chunked), problem.TooLarge)

	cut := request("POST", "/orders", "1234", "Idempotency-Key", "k")
	cut.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
	wantProblem(t, send(h, cut), problem.Malformed)

	consumed := request("POST", "/orders", "a=1", "Idempotency-Key", "k", "Content-Type", "application/x-www-form-urlencoded")
	_, _ = io.Copy(io.Discard, consumed.Body)
	wantProblem(t, send(h, consumed), problem.Misconfigured)

	wantRun(t, post(h, "k", "1234"), firstRun) // none of them used up the key
}

func TestSameKeyAnotherRequest(t *testing.T) {
	const body = `{"a":{"x":1,"y":[1,2]},"b":9007199254740993}`
	h := new(orders).behind(newStore(t), idemOptions{})
	with := func(method, target, body string) *httptest.ResponseRecorder {
		return send(h, request(method, target, body, "Idempotency-Key", "k", "Content-Type", "application/json"))
	}
	wantRun(t, with("POST", "/a?x=1", body), firstRun)
	wantReplay(t, with("POST", "/a?x=1", `{"b": 9007199254740993, "a": {"y": [1, 2], "x": 1}}`), firstRun)

	wantProblem(t, with("PUT", "/a?x=1", body), problem.KeyReused)
	wantProblem(t, with("POST", "/b?x=1", body), problem.KeyReused)
	wantProblem(t, with("POST", "/a?x=2", body), problem.KeyReused)
	wantProblem(t, with("POST", "/a?x=1", strings.Replace(body, "1,2", "2,1", 1)), problem.KeyReused)
	wantProblem(t, with("POST", "/a?x=1", strings.Replace(body, "993", "992", 1)), problem.KeyReused)
}

func TestMultipartBoundaryDoesNotCount(t *testing.T) {
	h := new(orders).behind(newStore(t), idemOptions{})
	upload := func(content string) *httptest.ResponseRecorder {
		var body bytes.Buffer
		form := multipart.NewWriter(&body) // picks a random boundary
		_ = form.WriteField("note", content)
		form.Close()
		return post(h, "k", body.String(), "Content-Type", form.FormDataContentType())
	}
	wantRun(t, upload("one"), firstRun)
	wantReplay(t, upload("one"), firstRun)
	wantProblem(t, upload("two"), problem.KeyReused)
}

func TestKeysAreScoped(t *testing.T) {
	h := new(orders).behind(newStore(t), idemOptions{})
	for i, who := range [][2]string{{"a", ""}, {"b", ""}, {"a", "b"}, {"a:b", ""}, {"", "a"}, {"", ""}} {
		answer := fmt.Sprintf("run %d, attempt 1", i+1)
		wantRun(t, post(h, "1", "{}", "X-Tenant", who[0], "X-Caller", who[1]), answer)
		wantReplay(t, post(h, "1", "{}", "X-Tenant", who[0], "X-Caller", who[1]), answer)
	}
}

func TestStrangerGetsNeitherAnswerNorRun(t *testing.T) {
	store := newStore(t)
	for _, name := range []string{"Authorization", "X-Api-Key", "X-Session", "Cookie"} {
		h := new(orders).behind(store, idemOptions{CredentialHeaders: []string{"x-session"}})
		wantRun(t, post(h, name, "", name, "mine"), firstRun)
		wantProblem(t, post(h, name, "", name, "theirs"), problem.OtherCredentials)
		wantProblem(t, post(h, name, ""), problem.OtherCredentials)
		wantReplay(t, post(h, name, "", name, "mine"), firstRun)
	}

	h := new(orders).behind(store, idemOptions{})
	wantRun(t, post(h, "k", "", "X-Caller", "ann", "Authorization", "old"), firstRun)
	wantReplay(t, post(h, "k", "", "X-Caller", "ann", "Authorization", "refreshed"), firstRun)
	post(h, "anonymous", "")
	wantProblem(t, post(h, "anonymous", "", "Authorization", "any"), problem.OtherCredentials)
}

func TestWhichAnswersAreStored(t *testing.T) {
	store := newStore(t)
	for i, c := range []struct {
		status     int
		retryAfter string
		opts       idemOptions
		retry      string // the body of the retry's own run, or "" for a replay
	}{
		{status: 200}, {status: 204}, {status: 302}, {status: 400}, {status: 409}, {status: 422}, {status: 500}, {status: 503},
		{status: 401, retry: "run 2, attempt 1"}, {status: 403, retry: "run 2, attempt 1"},
		{status: 425, retry: "run 2, attempt 1"}, {status: 429, retry: "run 2, attempt 1"},
		{status: 503, retryAfter: "1", retry: "run 2, attempt 1"},
		{status: 400, opts: idemOptions{OnUnknown: core.Retry}},
		{status: 500, opts: idemOptions{OnUnknown: core.Retry}, retry: "run 2, attempt 2"},
		{status: 503, retryAfter: "1", opts: idemOptions{OnUnknown: core.Retry}, retry: "run 2, attempt 1"},
		{status: 202, opts: idemOptions{ShouldStore: middleware.StoreSuccess}},
		{status: 400, opts: idemOptions{ShouldStore: middleware.StoreSuccess}, retry: "run 2, attempt 1"},
	} {
		t.Run(fmt.Sprint(i, "_", c.status), func(t *testing.T) {
			o := orders{first: func(w http.ResponseWriter, _ *http.Request) {
				if c.retryAfter != "" {
					w.Header().Set("Retry-After", c.retryAfter)
				}
				w.WriteHeader(c.status)
			}}
			h, key := o.behind(store, c.opts), strconv.Itoa(i)
			wantStatus(t, post(h, key, ""), c.status)
			if retry := post(h, key, ""); c.retry != "" {
				wantRun(t, retry, c.retry)
			} else {
				wantReplay(t, retry, "")
				wantStatus(t, retry, c.status)
			}
		})
	}
}

func TestConcurrentDuplicatesRunOnce(t *testing.T) {
	for wait, want := range map[time.Duration]map[int]int{0: {201: 1, 409: 49}, time.Minute: {201: 50}} {
		synctest.Test(t, func(t *testing.T) {
			store, o := newStore(t), &orders{takes: time.Second}
			instances := []http.Handler{o.behind(store, idemOptions{Wait: wait}), o.behind(store, idemOptions{Wait: wait})}
			got := statusCounts(50, func(i int) *httptest.ResponseRecorder { return post(instances[i%2], "k", "") })
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("wait %v: got %v, want %v", wait, got, want)
			}
			o.wantRuns(t, 1)
		})
	}
}

func TestWaitIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := (&orders{takes: 10 * time.Second}).behind(newStore(t), idemOptions{Wait: 6 * time.Second})
		first := inBackground(func() *httptest.ResponseRecorder { return post(h, "k", "") })
		synctest.Wait()

		ctx, hangUp := context.WithCancel(t.Context())
		leaver := inBackground(func() *httptest.ResponseRecorder {
			return send(h, request("POST", "/orders", "", "Idempotency-Key", "k").WithContext(ctx))
		})
		synctest.Wait()
		began := time.Now()
		hangUp()
		leaver()

		early := post(h, "k", "")
		wantProblem(t, early, problem.InProgress)
		wantHeader(t, early, "Retry-After", "1")
		wantReplay(t, post(h, "k", ""), firstRun)
		if waited := time.Since(began); waited != 10*time.Second {
			t.Errorf("the replay came after %v, not with the answer", waited)
		}
		wantRun(t, first(), firstRun)
	})
}

func TestKeyIsForgottenAfterRetention(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := new(orders).behind(newStore(t), idemOptions{Retention: 2 * time.Second})
		post(h, "k", "")
		time.Sleep(time.Second)
		wantReplay(t, post(h, "k", ""), firstRun)
		time.Sleep(time.Second + time.Millisecond)
		wantRun(t, post(h, "k", "other"), "run 2, attempt 1")
	})
}

func TestMountedTwice(t *testing.T) {
	store := newStore(t)
	h := middleware.Idempotency(store)(new(orders).behind(store, idemOptions{Required: true}))
	wantRun(t, post(h, "k", "body"), firstRun)
	wantReplay(t, post(h, "k", "body"), firstRun)
}

func TestKeySources(t *testing.T) {
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %d", middleware.IdempotencyKey(r.Context()), len(body))
	})
	const body = `{"id":"e\u0031","a/b":{"~":[0, 9007199254740993]},"none":null,"empty":""}`
	for _, c := range []struct {
		source  middleware.KeySource
		key     string
		problem problem.Type
	}{
		{source: middleware.KeyFromHeader("x-delivery"), key: "d1"},
		{source: middleware.KeyFromJSON("/id"), key: "e1"},
		{source: middleware.KeyFromJSON("/a~1b/~0/1"), key: "9007199254740993"},
		{source: middleware.KeyFromJSON("/a~1b/~0/2")},
		{source: middleware.KeyFromJSON("/id/deeper")},
		{source: middleware.KeyFromJSON("/none")},
		{source: middleware.KeyFromJSON("/empty"), problem: problem.KeyInvalid},
		{source: middleware.KeyFromJSON("/a~1b"), problem: problem.KeyInvalid},
		{source: middleware.KeyFromFunc(func(r *http.Request, b []byte) string { return r.Method + string(b[2:4]) }), key: "POSTid"},
		{source: middleware.KeyFromFunc(func(*http.Request, []byte) string { return "" })},
	} {
		h := middleware.IdempotencyWith(newStore(t), idemOptions{Key: c.source, NoFingerprint: true})(echo)
		first := send(h, request("POST", "/", body, "X-Delivery", "d1"))
		second := send(h, request("POST", "/?again", body+" ", "X-Delivery", "d1"))
		switch answer := fmt.Sprint(c.key, " ", len(body)); {
		case c.problem != "":
			wantProblem(t, first, c.problem)
		case c.key == "":
			wantRun(t, first, answer)
			wantHeader(t, second, "Idempotent-Replayed")
		default:
			wantRun(t, first, answer)
			wantReplay(t, second, answer)
		}
	}
}

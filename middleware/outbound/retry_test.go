package outbound_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
	"github.com/penstock-gateway/penstock/middleware/outbound"
)

func payOnce(url string, order io.Reader) error {
	client := &http.Client{Transport: outbound.Retry(nil, outbound.RetryOptions{HonorsKeys: true})}
	resp, err := client.Post(url, "application/json", order)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return outbound.Check(resp)
}

func TestAPaymentWhoseAnswerIsLostRunsOnce(t *testing.T) {
	store := testkit.Must(engine.Open(t.TempDir()))
	defer store.Close()
	var runs atomic.Int64
	service := httptest.NewServer(middleware.Idempotency(store)(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { runs.Add(1) })))
	defer service.Close()
	relay := testkit.NewRelay(t, service.Listener.Addr().String())
	relay.LoseReply()
	if err := payOnce("http://"+relay.Addr, strings.NewReader("{}")); err != nil || runs.Load() != 1 || relay.Links() != 2 {
		t.Errorf("%d runs over %d connections: %v", runs.Load(), relay.Links(), err)
	}
}

func TestNetHTTPDoesNotResendForTheKey(t *testing.T) {
	for _, body := range []string{"", "{}"} {
		var keyed atomic.Int64
		service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Idempotency-Key") != "" {
				keyed.Add(1)
				panic(http.ErrAbortHandler)
			}
		}))
		defer service.Close()
		client := &http.Client{Transport: outbound.Retry(service.Client().Transport, outbound.RetryOptions{})}
		testkit.Must(client.Get(service.URL)).Body.Close() // it resends only on a connection that it reuses
		_, err := client.Post(service.URL, "", strings.NewReader(body))
		if unknown, ok := errors.AsType[*outbound.UnknownError](err); !ok || unknown.Key == "" || keyed.Load() != 1 {
			t.Errorf("with the body %q: %d runs, %v", body, keyed.Load(), err)
		}
	}
}

// replies is a transport that gives each of its errors and problems once, and then a 200.
type replies struct {
	next []error
	sent []string // the key and body of each attempt
}

func (s *replies) RoundTrip(r *http.Request) (*http.Response, error) {
	key := slices.Concat(r.Header["Idempotency-Key"], r.Header[strings.ToLower("Idempotency-Key")])
	s.sent = append(s.sent, fmt.Sprint(key, string(testkit.Must(io.ReadAll(r.Body)))))
	w := httptest.NewRecorder()
	if n := len(s.sent) - 1; n < len(s.next) {
		p, ok := errors.AsType[*problem.Problem](s.next[n])
		if !ok {
			return nil, s.next[n]
		}
		p.Write(w)
	}
	return w.Result(), nil
}

func postOrder(ctx context.Context, through http.RoundTripper) (*http.Response, error) {
	r := testkit.Must(http.NewRequestWithContext(ctx, http.MethodPost, "http://service.test", io.NopCloser(strings.NewReader("order"))))
	r.ContentLength = 5
	return through.RoundTrip(r)
}

var errRefused = &net.OpError{Op: "dial", Err: errors.New("refused")}

func TestWhatIsRetried(t *testing.T) {
	soon := func(kind problem.Type) error { return problem.New(kind, "").After(time.Second) }
	for _, tc := range []struct {
		first           error
		plain, honoured int // attempts
	}{
		{errRefused, 2, 2},
		{io.ErrUnexpectedEOF, 1, 2},
		{&outbound.LimitError{Err: io.EOF}, 1, 1},
		{soon(problem.LimitExceeded), 2, 2},
		{soon(problem.InProgress), 2, 2},
		{soon(problem.Unavailable), 2, 2},
		{soon(problem.NotSaved), 1, 2},
		{soon(problem.OutcomeUnknown), 1, 2},
		{problem.New(problem.OutcomeUnknown, ""), 1, 1},
		{&problem.Problem{Status: 503}, 1, 2},
		{&problem.Problem{Status: 503, RetryAfter: time.Second}, 1, 2}, // as a gateway's error page has it
		{&problem.Problem{Status: 409}, 1, 1},
		{problem.New(problem.UpstreamUnreachable, ""), 2, 2},
		{problem.New(problem.UpstreamLost, ""), 1, 2},
		{problem.New(problem.Internal, ""), 1, 1},
	} {
		for honors, want := range map[bool]int{false: tc.plain, true: tc.honoured} {
			synctest.Test(t, func(t *testing.T) {
				s := &replies{next: []error{tc.first}}
				_, _ = postOrder(t.Context(), outbound.Retry(s, outbound.RetryOptions{HonorsKeys: honors}))
				if len(s.sent) != want || s.sent[0] != s.sent[want-1] || len(s.sent[0]) < 30 || !strings.HasSuffix(s.sent[0], "order") {
					t.Errorf("after %#v with HonorsKeys %v it sent %q, want %d attempts", tc.first, honors, s.sent, want)
				}
			})
		}
	}
}

func TestRetryAfterIsObeyedWithinTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusal := problem.New(problem.LimitExceeded, "Slow down.").After(20 * time.Second)
		waits := map[time.Duration]bool{}
		for range 5 {
			s, began := &replies{next: []error{refusal, refusal}}, time.Now()
			resp := testkit.Must(postOrder(t.Context(), outbound.Retry(s, outbound.RetryOptions{})))
			took, err := time.Since(began), outbound.Check(resp)
			if waits[took] = true; took < 20*time.Second || took > 21*time.Second || !errors.Is(err, outbound.LimitExceeded) {
				t.Fatalf("after %v: %v", took, err)
			}
			p, _ := errors.AsType[*outbound.Problem](err)
			if body := testkit.Must(io.ReadAll(resp.Body)); p.RetryAfter != 20*time.Second || !strings.Contains(string(body), p.Detail) {
				t.Errorf("got %+v, and the body %q", p, body)
			}
		}
		if len(waits) == 1 {
			t.Error("the waits have no jitter")
		}
	})
}

func TestARefusalDoesNotHideAnAttemptThatMayHaveRun(t *testing.T) {
	for _, first := range []error{io.EOF, problem.New(problem.InProgress, "")} {
		for last, hides := range map[*problem.Problem]bool{
			problem.New(problem.LimitExceeded, "").After(time.Hour): true,
			problem.New(problem.OtherCredentials, ""):               true,
			problem.New(problem.OutOfCredit, ""):                    true,
			{Status: 401}:                                           true,
			{Status: 403}:                                           true,
			{Status: 402}:                                           false, // the handler's own answer
		} {
			synctest.Test(t, func(t *testing.T) {
				s := &replies{next: []error{first, last}}
				_, err := postOrder(t.Context(), outbound.Retry(s, outbound.RetryOptions{HonorsKeys: true}))
				if p, _ := errors.AsType[*outbound.Problem](err); errors.Is(err, outbound.OutcomeUnknown) != hides || hides && p.Status != last.Status {
					t.Errorf("%v and then a %d gave %v", first, last.Status, err)
				}
			})
		}
	}
}

func TestARefusalDoesNotHideWhatNetHTTPHasResent(t *testing.T) {
	var keyed atomic.Int64
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && keyed.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer service.Close()
	client := &http.Client{Transport: outbound.Retry(service.Client().Transport, outbound.RetryOptions{HonorsKeys: true})}
	testkit.Must(client.Get(service.URL)).Body.Close()
	if _, err := client.Post(service.URL, "", nil); !errors.Is(err, outbound.OutcomeUnknown) || keyed.Load() != 2 {
		t.Errorf("%d arrivals gave %v", keyed.Load(), err)
	}
}

func TestRetriesDoNotMultiplyAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &replies{next: slices.Repeat([]error{errRefused}, 1000)}
		transport := outbound.Retry(s, outbound.RetryOptions{})
		for range 100 {
			if _, err := postOrder(t.Context(), transport); !errors.Is(err, errRefused) || errors.Is(err, outbound.OutcomeUnknown) {
				t.Fatal(err)
			}
		}
		if len(s.sent) != 200 {
			t.Errorf("100 requests made %d attempts", len(s.sent))
		}
	})
}

func TestEachRetryTakesATurnOfALimit(t *testing.T) {
	withVendor(t, func(t *testing.T, v *vendor) {
		v.refusal = http.Header{"Retry-After": {"2"}}
		limited := outbound.Limit(v, v, outbound.LimitOptions{Policy: "vendor", Limits: []core.Limit{{Algorithm: core.TokenBucket, Limit: 1, Period: 5 * time.Second}}})
		resp := testkit.Must(postOrder(t.Context(), outbound.Retry(limited, outbound.RetryOptions{})))
		if resp.StatusCode != http.StatusOK || v.checks.Load() != 2 || len(v.calls) != 2 || v.calls[1] < 5*time.Second {
			t.Errorf("got %s after %d checks and the calls %v", resp.Status, v.checks.Load(), v.calls)
		}
	})
}

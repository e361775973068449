package outbound_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware/outbound"
)

// A vendor is a transport that notes when it is called. It is also the store, whose checks it counts.
type vendor struct {
	*engine.Engine
	checks atomic.Int64
	began  time.Time

	mu      sync.Mutex
	calls   []time.Duration
	refusal http.Header // makes the next answer a 429
}

func withVendor(t *testing.T, test func(t *testing.T, v *vendor)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store, err := engine.Open("")
		testkit.NoError(t, err)
		defer store.Close()
		test(t, &vendor{Engine: store, began: time.Now()})
	})
}

func (v *vendor) Check(ctx context.Context, s core.Subject, c core.Charge) (core.Decision, error) {
	v.checks.Add(1)
	return v.Engine.Check(ctx, s, c)
}

func (v *vendor) RoundTrip(*http.Request) (*http.Response, error) {
	time.Sleep(time.Millisecond)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.calls = append(v.calls, time.Since(v.began)-time.Millisecond)
	resp := &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("body"))}
	if v.refusal != nil {
		resp.StatusCode, resp.Header, v.refusal = http.StatusTooManyRequests, v.refusal, nil
	}
	return resp, nil
}

// worker returns a client that shares nothing with the others but the store.
func (v *vendor) worker(l core.Limit) *http.Client {
	return &http.Client{Transport: outbound.Limit(v, v, outbound.LimitOptions{Policy: "vendor", Limits: []core.Limit{l}})}
}

func callVendor(ctx context.Context, client *http.Client) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://vendor.test/", nil)
	if err != nil {
		return nil, err
	}
	return client.Do(r)
}

func (v *vendor) work(t *testing.T, workers, sends int, l core.Limit) {
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			client := v.worker(l)
			for range sends {
				if resp, err := callVendor(t.Context(), client); err != nil || resp.Body.Close() != nil {
					t.Error(err)
				}
			}
		})
	}
	wg.Wait()
}

var tenASecond = core.Limit{Algorithm: core.TokenBucket, Limit: 10, Period: time.Second, Burst: 1}

func TestFortyWorkersOnTenASecondAllGetTurnsWithOneCheckEach(t *testing.T) {
	withVendor(t, func(t *testing.T, v *vendor) {
		v.work(t, 40, 3, tenASecond)
		if len(v.calls) != 120 || v.checks.Load() != 120 {
			t.Fatalf("%d checks for %d sends", v.checks.Load(), len(v.calls))
		}
		for i, at := range v.calls {
			if at != time.Duration(i)*100*time.Millisecond {
				t.Fatalf("send %d came after %v", i, at)
			}
		}
	})
}

func TestTheGuideSpacesCallsOut(t *testing.T) {
	vendor := httptest.NewServer(http.NotFoundHandler())
	defer vendor.Close()
	store, err := engine.Open("")
	testkit.NoError(t, err)
	defer store.Close()

	client := &http.Client{Transport: outbound.Limit(nil, store, outbound.LimitOptions{
		Policy: "vendor",
		Limits: []core.Limit{{Name: "rate", Algorithm: core.TokenBucket, Limit: 10, Period: time.Second, Burst: 1}},
	})}

	began := time.Now()
	for range 3 {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodGet, vendor.URL, nil)
		testkit.NoError(t, err)
		resp, err := client.Do(r)
		testkit.NoError(t, err)
		resp.Body.Close()
	}
	if took := time.Since(began); took < 190*time.Millisecond {
		t.Errorf("three calls took only %v", took)
	}
}

func TestA429PausesThoseWhoAlreadyWait(t *testing.T) {
	const sent = "Mon, 01 Jan 2035 00:00:00 GMT"
	for pause, header := range map[time.Duration]http.Header{
		time.Second:      {},
		7 * time.Second:  {"Retry-After": {"7"}},
		20 * time.Second: {"Retry-After": {"Mon, 01 Jan 2035 00:00:20 GMT"}, "Date": {sent}},
	} {
		withVendor(t, func(t *testing.T, v *vendor) {
			v.refusal = header
			v.work(t, 3, 1, tenASecond)
			if pause += time.Millisecond; !slices.Equal(v.calls, []time.Duration{0, pause, pause + 100*time.Millisecond}) {
				t.Errorf("after %v the vendor was called at %v", header, v.calls)
			}
		})
	}
}

func TestARequestWithoutATurnIsNotSent(t *testing.T) {
	withVendor(t, func(t *testing.T, v *vendor) {
		v.refusal = http.Header{"Retry-After": {"99999999999999999999"}}
		v.work(t, 1, 1, tenASecond)
		_, err := callVendor(t.Context(), v.worker(tenASecond)) //nolint:bodyclose // there is none
		if refused, ok := errors.AsType[*outbound.LimitError](err); !ok || refused.Decision.RetryAfter != 5*time.Minute {
			t.Errorf("during the longest pause: %v", err)
		}
		testkit.NoError(t, v.Close())
		if _, err = callVendor(t.Context(), v.worker(tenASecond)); !errors.Is(err, core.ErrUnavailable) || len(v.calls) != 1 { //nolint:bodyclose // there is none
			t.Errorf("in an outage: %v, after %d sends", err, len(v.calls))
		}
	})
}

func TestAPermitIsHeldUntilItsResponseIsDone(t *testing.T) {
	for name, finish := range map[string]func(body io.ReadCloser, cancel func()){
		"read":      func(body io.ReadCloser, _ func()) { _, _ = io.ReadAll(body) },
		"closed":    func(body io.ReadCloser, _ func()) { body.Close() },
		"cancelled": func(_ io.ReadCloser, cancel func()) { cancel() },
	} {
		withVendor(t, func(t *testing.T, v *vendor) {
			slot := core.Limit{Algorithm: core.Concurrency, Limit: 1}
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			resp, err := callVendor(ctx, v.worker(slot))
			testkit.NoError(t, err)
			defer resp.Body.Close()
			time.AfterFunc(45*time.Second-time.Millisecond, func() { finish(resp.Body, cancel) }) // past the life of a permit
			if v.work(t, 1, 1, slot); v.calls[1] != 45*time.Second {
				t.Errorf("%s: the next was sent after %v", name, v.calls[1])
			}
		})
	}
}

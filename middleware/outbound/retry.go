package outbound

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// RetryOptions configure [Retry]. The zero value is safe with any service.
type RetryOptions struct {
	// HonorsKeys says that the service runs a request at most once for each
	// Idempotency-Key. Only then is a request repeated that may have run.
	HonorsKeys bool

	// Attempts is the most that one request gets. Zero means 8.
	Attempts int

	// Budget is how long after the first attempt another may begin. Zero means 30 seconds.
	Budget time.Duration
}

const (
	firstPause   = 200 * time.Millisecond
	longestPause = 10 * time.Second
)

// Retry gives each request other than GET, HEAD, OPTIONS and TRACE an Idempotency-Key,
// unless it has one, and retries with that key. It obeys Retry-After, and adds a
// random pause that grows. A nil next means [http.DefaultTransport]. It panics on a
// negative option.
//
// When it gives up it returns the last answer or error. If that would hide that the
// request may have run, it returns an [*UnknownError].
func Retry(next http.RoundTripper, opts RetryOptions) http.RoundTripper {
	if opts.Attempts < 0 || opts.Budget < 0 {
		panic("outbound.Retry: Attempts and Budget may not be negative")
	}
	if next == nil {
		next = http.DefaultTransport
	}
	opts.Attempts, opts.Budget = cmp.Or(opts.Attempts, 8), cmp.Or(opts.Budget, 30*time.Second)
	return &retrier{RetryOptions: opts, next: next}
}

type retrier struct {
	RetryOptions
	next     http.RoundTripper
	throttle throttle
}

func (t *retrier) RoundTrip(r *http.Request) (*http.Response, error) {
	c, err := newCall(r)
	if err != nil {
		return nil, err
	}
	ctx, end := r.Context(), time.Now().Add(t.Budget)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(end) {
		end = deadline
	}
	repeatable, doubt := t.HonorsKeys || c.key == "", false
	for n, backoff := 1, firstPause; ; n, backoff = n+1, min(2*backoff, longestPause) {
		a := c.send(t.next, n, repeatable)
		doubt = doubt || a.repeat
		if !a.transient && a.err == nil {
			t.throttle.earn()
		}
		pause := a.wait + backoff/2 + rand.N(backoff/2)
		if !a.transient || a.mayHaveRun && !repeatable || c.GetBody == nil && c.hasBody() ||
			n == t.Attempts || pause >= time.Until(end) || ctx.Err() != nil || a.wait == 0 && !t.throttle.spend() {
			return c.result(a, doubt)
		}
		doubt = doubt || a.mayHaveRun
		if a.resp != nil {
			a.resp.Body.Close()
		}
		if !timing.Sleep(ctx, pause) {
			return c.result(attempt{err: context.Cause(ctx)}, doubt)
		}
	}
}

// A throttle keeps retries that the service did not ask for from multiplying its load:
// after a burst of them, it takes five final answers to earn another.
type throttle struct {
	mu   sync.Mutex
	debt int
}

const (
	retryPrice = 5
	retryBurst = 100
)

func (t *throttle) earn() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.debt = max(t.debt-1, 0)
}

func (t *throttle) spend() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.debt+retryPrice > retryBurst*retryPrice {
		return false
	}
	t.debt += retryPrice
	return true
}

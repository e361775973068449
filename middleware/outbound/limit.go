package outbound

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/hold"
	"github.com/penstock-gateway/penstock/internal/base/retry"
)

// LimitOptions configure [Limit].
type LimitOptions struct {
	// Policy names a policy of the store or, with Limits, only their counters.
	Policy string

	// Limits, if any, are the limits themselves. A single one needs no name.
	Limits []core.Limit

	// Tenant says whose allowance a request spends, such as an account with the
	// vendor. By default all requests share one.
	Tenant func(*http.Request) string

	// Cost and Units say what a request is charged. The default is a cost of 1.
	Cost  func(*http.Request) int64
	Units func(*http.Request) map[string]int64

	// Wait is how long a request may wait for its turn, within the deadline of its
	// context. The default is a minute.
	Wait time.Duration

	// MaxPause is the longest pause that a 429 brings about. The default is 5 minutes.
	MaxPause time.Duration
}

const (
	defaultWait     = time.Minute
	defaultMaxPause = 5 * time.Minute
	leastPause      = time.Second // for a 429 that does not say how long
)

// A LimitError is the error of a request that [Limit] has not sent.
type LimitError struct {
	Policy   string
	Decision core.Decision // why it has no turn, unless Err is set
	Err      error         // the failure of the check, such as [core.ErrUnavailable]
}

// Error says why the request was not sent.
func (e *LimitError) Error() string {
	switch {
	case e.Err != nil:
		return fmt.Sprintf("penstock: not sent, because policy %q could not be checked: %v", e.Policy, e.Err)
	case e.Decision.Outcome == core.Refused:
		return fmt.Sprintf("penstock: not sent, because policy %q has no turn in time; retry after %v", e.Policy, e.Decision.RetryAfter)
	}
	return fmt.Sprintf("penstock: not sent, because policy %q answered %s", e.Policy, e.Decision.Outcome)
}

// Unwrap returns Err.
func (e *LimitError) Unwrap() error { return e.Err }

// Limit holds the requests that it passes to next to a policy, which every process
// on the store shares. Each waits for its turn, and holds a permit until its response
// is read or closed. A 429 pauses them all for its Retry-After, and is returned.
//
// A request that gets no turn, in an outage too, fails with a [*LimitError]. A nil next
// means [http.DefaultTransport]. Limit panics if an option is invalid.
func Limit(next http.RoundTripper, store core.Limiter, o LimitOptions) http.RoundTripper {
	if o.Limits = slices.Clone(o.Limits); len(o.Limits) == 1 {
		o.Limits[0].Name = cmp.Or(o.Limits[0].Name, o.Policy)
	}
	o.Wait, o.MaxPause = cmp.Or(o.Wait, defaultWait), cmp.Or(o.MaxPause, defaultMaxPause)
	if err := o.validate(); err != nil {
		panic(fmt.Errorf("outbound.Limit: %w", err))
	}
	if next == nil {
		next = http.DefaultTransport
	}
	return &limiter{LimitOptions: o, next: next, store: store, tasks: retry.Of(store)}
}

func (o *LimitOptions) validate() error {
	switch {
	case o.Policy == "":
		return &core.InvalidError{Field: "policy", Reason: "is required"}
	case o.Wait < 0 || o.Wait > core.MaxDuration:
		return &core.InvalidError{Field: "wait", Reason: "must be between zero and 100 years"}
	case o.MaxPause < 0 || o.MaxPause > core.MaxPause:
		return &core.InvalidError{Field: "max_pause", Reason: "must be between zero and a day"}
	case len(o.Limits) > 0:
		return core.ValidateLimits(o.Limits)
	}
	return nil
}

type limiter struct {
	LimitOptions
	next  http.RoundTripper
	store core.Limiter
	tasks *retry.Group
}

// RoundTrip implements [http.RoundTripper].
func (l *limiter) RoundTrip(r *http.Request) (resp *http.Response, err error) {
	ctx := r.Context()
	subject, charge := l.describe(r)
	d, err := l.store.Check(ctx, subject, charge)
	if err != nil || !d.Allowed() {
		if r.Body != nil {
			r.Body.Close()
		}
		return nil, &LimitError{Policy: l.Policy, Decision: d, Err: err}
	}
	if d.Permit != 0 {
		release := l.keep(ctx, subject, d)
		defer func() { releaseWith(resp, release) }()
	}
	resp, err = l.next.RoundTrip(r)
	if err == nil && resp.StatusCode == http.StatusTooManyRequests {
		l.pause(ctx, subject, resp.Header) // before the permit lets another in
	}
	return resp, err
}

func (l *limiter) describe(r *http.Request) (core.Subject, core.Charge) {
	subject, charge := core.Subject{Policy: l.Policy, Limits: l.Limits}, core.Charge{Wait: l.Wait}
	if l.Tenant != nil {
		subject.Tenant = l.Tenant(r)
	}
	if l.Cost != nil {
		charge.Cost = l.Cost(r)
	}
	if l.Units != nil {
		charge.Units = l.Units(r)
	}
	return subject, charge
}

func (l *limiter) pause(ctx context.Context, subject core.Subject, h http.Header) {
	asked, _ := retryAfter(h, time.Now())
	pause := min(max(asked, leastPause), l.MaxPause)
	end := time.Now().Add(pause)
	l.insist(ctx, pause, func(ctx context.Context) error {
		return l.store.Adjust(ctx, subject, core.Charge{Pause: max(time.Until(end), time.Millisecond)})
	})
}

// insist makes a call, and goes on trying in the background for as long as that is of use.
func (l *limiter) insist(ctx context.Context, useful time.Duration, call func(context.Context) error) {
	first, cancel := context.WithTimeout(context.WithoutCancel(ctx), hold.CallTimeout)
	defer cancel()
	if err := call(first); retry.Worthwhile(err) {
		l.tasks.Go(ctx, retry.Task{Kind: retry.Correction, For: useful, Timeout: hold.CallTimeout, Call: call})
	}
}

// Package gate is what the limit middleware and the gateway checks share: asking
// a limiter under a deadline, deciding without it in an outage, and putting a
// decision into HTTP.
package gate

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/bounded"
	"github.com/penstock-gateway/penstock/internal/problem"
)

// Mode says what becomes of a request while the store is unavailable.
type Mode string

// The modes.
const (
	Allow Mode = "allow" // let it pass uncounted
	Local Mode = "local" // count it in this process
	Deny  Mode = "deny"  // fail it with the outage's error
)

// DefaultTimeout is how long a store may take before that counts as an outage.
const DefaultTimeout = 500 * time.Millisecond

// Options configure a Gate, which takes them as valid.
type Options struct {
	OnOutage Mode          // empty means Allow
	Timeout  time.Duration // zero means DefaultTimeout

	// Fallback is what Local enforces. If empty, that is the subject's inline
	// limits, or else the limits that the store last reported for the tenant.
	Fallback []core.Limit
}

// A Gate checks the requests of one policy on one store.
type Gate struct {
	opts  Options
	local *local
	seen  *seen
}

// New returns a Gate with empty local counters.
func New(opts Options) *Gate {
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	opts.Fallback = slices.Clone(opts.Fallback)
	return &Gate{opts: opts, local: newLocal(), seen: &seen{}}
}

// A Verdict is a decision and how it came about.
type Verdict struct {
	core.Decision

	// Outage is the store's error, if the decision was made without the store.
	Outage error

	// Limiter counted the request as Subject, so permits and corrections go
	// there. It is nil if nothing did.
	Limiter core.Limiter
	Subject core.Subject
}

// An appendLimiter is a store that can check without allocating.
type appendLimiter interface {
	AppendCheck(ctx context.Context, limits []core.Status, subject core.Subject, charge core.Charge) (core.Decision, error)
}

// isEngine tells the engine from a type that embeds it. That has AppendCheck too,
// which would pass by its own Check.
func isEngine(store core.Limiter) bool {
	t := reflect.TypeOf(store)
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "github.com/penstock-gateway/penstock/engine"
}

// Check charges a request. It fails on every error of the store but an outage,
// and on that too in mode Deny.
//
// The cancellation of ctx is ignored: a charge cut off by a client that hangs
// up would leak its permit, and must not pass for an outage.
func (g *Gate) Check(ctx context.Context, store core.Limiter, subject *core.Subject, charge core.Charge) (*Verdict, error) {
	v := verdicts.Get().(*Verdict)
	timed := bounded.New(ctx, g.opts.Timeout)
	var err error
	if appender, ok := store.(appendLimiter); ok && isEngine(store) {
		v.Decision, err = appender.AppendCheck(timed, v.Limits[:0], *subject, charge)
	} else {
		v.Decision, err = store.Check(timed, *subject, charge)
	}
	timed.Release()
	if err != nil {
		return g.without(ctx, *subject, charge, err)
	}
	if g.opts.OnOutage == Local && len(g.opts.Fallback) == 0 && len(subject.Limits) == 0 {
		g.seen.note(subject.Tenant, v.Decision)
	}
	v.Outage, v.Limiter, v.Subject = nil, store, *subject
	return v, nil
}

var verdicts = sync.Pool{New: func() any { return new(Verdict) }}

// Recycle lets another check use the memory of v and of its Limits. It is for
// the usual request, of which nothing is kept, and may be left out.
func (v *Verdict) Recycle() { verdicts.Put(v) }

// without decides a request for which the store gave only an error.
func (g *Gate) without(ctx context.Context, subject core.Subject, charge core.Charge, cause error) (*Verdict, error) {
	if !problem.IsOutage(cause) || g.opts.OnOutage == Deny && !charge.DryRun {
		return nil, cause
	}
	uncounted := &Verdict{Decision: core.Decision{Outcome: core.Allowed}, Outage: cause}
	if g.opts.OnOutage != Local {
		return uncounted, nil
	}
	if len(g.opts.Fallback) > 0 {
		subject.Limits = g.opts.Fallback
	} else if len(subject.Limits) == 0 {
		subject.Limits = g.seen.limits(subject)
	}
	if len(subject.Limits) == 0 {
		return uncounted, nil
	}
	decision, err := g.local.Check(ctx, subject, charge)
	if err != nil {
		return nil, err
	}
	return &Verdict{Decision: decision, Outage: cause, Limiter: g.local, Subject: subject}, nil
}

// Call makes a follow-up call to a limiter, bounded as Check is.
func (g *Gate) Call(ctx context.Context, do func(context.Context) error) error {
	timed := bounded.New(ctx, g.opts.Timeout)
	defer timed.Release()
	return do(timed)
}

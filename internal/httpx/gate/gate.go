// Package gate is how the middleware and the gateway checks admit a request: asking
// a limiter under a deadline, deciding without it in an outage, putting a decision
// into HTTP, and refusing a revoked token.
package gate

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// Mode says what becomes of a request while the store is unavailable.
type Mode string

// The modes.
const (
	Allow Mode = "allow" // let it pass uncounted
	Local Mode = "local" // count it in this process, from what the store last reported
	Deny  Mode = "deny"  // fail it with the outage's error
)

// DefaultTimeout is how long a store may take before that counts as an outage.
const DefaultTimeout = 500 * time.Millisecond

// Options configure a Gate, which takes them as valid.
type Options struct {
	OnOutage Mode          // empty means Local
	Timeout  time.Duration // zero means DefaultTimeout

	// Fallback, if any, is what Local counts in place of the subject's limits.
	Fallback []core.Limit

	// Assume is what Local takes for the policy until the store has reported it.
	Assume []core.Limit
}

// A Gate checks the requests of one policy on one store.
type Gate struct {
	opts   Options
	memory *Memory
}

// New returns a Gate that keeps what the store reports in memory, which all the
// gates of that store should share.
func New(memory *Memory, opts Options) *Gate {
	opts.OnOutage, opts.Timeout = cmp.Or(opts.OnOutage, Local), cmp.Or(opts.Timeout, DefaultTimeout)
	opts.Fallback, opts.Assume = slices.Clone(opts.Fallback), slices.Clone(opts.Assume)
	return &Gate{opts: opts, memory: memory}
}

// Check charges a request. It fails on every error of the store but an outage,
// and on that too in mode Deny.
//
// The cancellation of ctx is ignored: a charge cut off by a client that hangs
// up would leak its permit, and must not pass for an outage.
func (g *Gate) Check(ctx context.Context, store core.Limiter, subject *core.Subject, charge core.Charge) (*Verdict, error) {
	asked := g.memory.now()
	timed := timing.Bound(ctx, g.opts.Timeout)
	decision, err := store.Check(timed, *subject, charge)
	timed.Release()
	if err != nil {
		return g.without(store, subject, charge, err)
	}
	v := &Verdict{Decision: decision, Subject: *subject, gate: g, store: store}
	if g.opts.OnOutage == Local {
		g.memory.note(subject, &v.Decision, asked)
		if v.Permit != 0 {
			v.counted = g.memory.tally(&v.Subject, g.opts.Assume)
			v.counted.hold(v.Permit)
		}
	}
	return v, nil
}

// A describer is a store that knows a subject's terms even in an outage.
type describer interface {
	Describe(subject core.Subject) (core.Decision, error)
}

// without decides a request for which the store gave only an error.
func (g *Gate) without(store core.Limiter, subject *core.Subject, charge core.Charge, cause error) (*Verdict, error) {
	if !problem.IsOutage(cause) || g.opts.OnOutage == Deny && !charge.DryRun {
		return nil, cause
	}
	v := &Verdict{Decision: core.Decision{Outcome: core.Allowed}, Outage: cause, Subject: *subject, gate: g}
	if g.opts.OnOutage != Local {
		return v, nil
	}
	if catalog, ok := store.(describer); ok {
		if terms, err := catalog.Describe(*subject); err == nil {
			g.memory.Learn(subject, &terms)
		}
	}
	var err error
	v.counted = g.memory.tally(&v.Subject, g.opts.Assume)
	if len(g.opts.Fallback) > 0 {
		// Whoever the store last reported as spent stays refused.
		if v.Decision, err = v.counted.check(charge, peek); err != nil || !v.Allowed() {
			return v, err
		}
		v.counted.limits, v.counted.family = g.opts.Fallback, fallbackFamily
	}
	v.Decision, err = v.counted.check(charge, admit)
	return v, err
}

// Package gate is how the middleware and the gateway checks admit a request: asking
// a limiter under a deadline, deciding without it in an outage, putting a decision
// into HTTP, and refusing a revoked token.
package gate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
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

// A Gate is how the requests of one policy on one store are checked.
type Gate struct {
	opts    Options
	memory  *Memory
	metered atomic.Bool // the store last said that the policy has a meter
}

// New returns a Gate that keeps what the store reports in memory, which all the
// gates of that store should share.
func New(memory *Memory, opts Options) *Gate {
	opts.OnOutage, opts.Timeout = cmp.Or(opts.OnOutage, Local), cmp.Or(opts.Timeout, DefaultTimeout)
	opts.Fallback, opts.Assume = slices.Clone(opts.Fallback), slices.Clone(opts.Assume)
	return &Gate{opts: opts, memory: memory}
}

// An Item is what a request is charged in one policy.
type Item struct {
	Gate    *Gate
	Index   int // for the caller to know it by
	Subject core.Subject
	Charge  core.Charge
}

var errOnePolicy = errors.New("the store does not charge several policies in one check")

// Check charges a request to all the items or none, in one call that may take the
// shortest of their timeouts. It fails on every error of the store but an outage,
// and on that too if an item is in mode Deny or has a balance. There must be at least one item, and
// their gates must share a Memory.
//
// The cancellation of ctx is ignored: a charge cut off by a client that hangs
// up would leak its permit, and must not pass for an outage.
func Check(ctx context.Context, store core.Limiter, items ...Item) (*Ruling, error) {
	first := &items[0]
	charge, timeout, asked := first.Charge, first.Gate.opts.Timeout, first.Gate.memory.now()
	charge.Also = slices.Grow(charge.Also, len(items)-1)
	for i := 1; i < len(items); i++ {
		charge.Also = append(charge.Also, core.Check{Subject: items[i].Subject, Charge: items[i].Charge})
		timeout = min(timeout, items[i].Gate.opts.Timeout)
	}
	timed := timing.Bound(ctx, timeout)
	decision, err := store.Check(timed, first.Subject, charge)
	timed.Release()

	r := newRuling(items)
	switch {
	case err != nil:
		return r, r.without(store, err)
	case len(items) == 1:
		r.Verdicts[0].heard(store, &decision, asked)
	case len(decision.Parts) != len(items):
		return nil, errOnePolicy
	default:
		*r.Decision = decision
		for i := range r.Verdicts {
			r.Verdicts[i].heard(store, &decision.Parts[i], asked)
		}
	}
	return r, nil
}

// heard keeps what the store has decided.
func (v *Verdict) heard(store core.Limiter, d *core.Decision, asked int64) {
	g := v.Gate
	v.Decision, v.store = *d, store
	if g.metered.Load() != d.Metered {
		g.metered.Store(d.Metered)
	}
	if g.opts.OnOutage == Local {
		v.localAt = g.memory.note(&v.Subject, &v.Decision, asked)
		if v.Permit != 0 {
			v.counted = g.memory.tally(&v.Subject, g.opts.Assume)
			v.counted.hold(v.Permit)
		}
	} else if mayBePrepaid(d) {
		g.memory.Learn(&v.Subject, d)
	}
}

// A describer is a store that knows a subject's terms even in an outage.
type describer interface {
	Describe(subject core.Subject) (core.Decision, error)
}

// without decides a request for which the store gave only an error.
func (r *Ruling) without(store core.Limiter, cause error) error {
	denies := func(v Verdict) bool { return (v.needsStore(store) || v.Gate.opts.OnOutage == Deny) && !v.Charge.DryRun }
	if !problem.IsOutage(cause) || slices.ContainsFunc(r.Verdicts, denies) {
		return cause
	}
	r.Outage = cause
	var checks []localCheck
	for i := range r.Verdicts {
		v := &r.Verdicts[i]
		if v.Outcome = core.Allowed; v.Gate.opts.OnOutage == Local {
			v.countLocally()
			checks = append(checks, localCheck{v.counted, &v.Charge, &v.Decision})
		}
	}
	if err := r.Verdicts[0].Gate.memory.decide(checks, admit); err != nil {
		return err
	}
	parts := make([]core.Decision, len(r.Verdicts))
	for i := range r.Verdicts {
		parts[i], r.Verdicts[i].localAt = r.Verdicts[i].Decision, r.Verdicts[i].At
	}
	if len(parts) > 1 {
		limit.Combine(r.Decision, parts)
	}
	for i := 0; r.Allowed() && i < len(r.Verdicts); i++ {
		r.Verdicts[i].owe(store, cause)
	}
	return nil
}

// countLocally finds the counters of this process that stand in for the store's.
func (v *Verdict) countLocally() {
	g := v.Gate
	v.counted = g.memory.tally(&v.Subject, g.opts.Assume)
	if len(g.opts.Fallback) > 0 {
		// Whoever the store last reported as spent stays refused.
		if d, err := v.counted.check(v.Charge, peek); err == nil && d.Allowed() {
			v.counted.limits, v.counted.family = g.opts.Fallback, fallbackFamily
		}
	}
}

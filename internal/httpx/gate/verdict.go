package gate

import (
	"context"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// A Ruling is the decision on a request, over all its policies.
type Ruling struct {
	*core.Decision
	Verdicts []Verdict // one for each item

	// Outage is the store's error, if the decision was made without the store.
	Outage error

	only [1]Verdict // spares the usual request an allocation
}

var rulings = sync.Pool{New: func() any { return new(Ruling) }}

// Recycle lets a later check use the ruling's memory. It is optional, and neither
// the ruling nor its verdicts may be used afterwards.
func (r *Ruling) Recycle() {
	if r.Outage == nil { // in an outage the memory may point into it
		*r = Ruling{}
		rulings.Put(r)
	}
}

func newRuling(items []Item) *Ruling {
	r := rulings.Get().(*Ruling)
	if len(items) == 1 {
		r.Decision, r.Verdicts = &r.only[0].Decision, r.only[:]
	} else {
		r.Decision, r.Verdicts = new(core.Decision), make([]Verdict, len(items))
	}
	for i := range items {
		r.Verdicts[i].Item = items[i]
	}
	return r
}

// Refuser returns the verdict that stops a request which is not allowed.
func (r *Ruling) Refuser() *Verdict {
	for i := range r.Verdicts {
		if v := &r.Verdicts[i]; v.Outcome == r.Outcome && v.RetryAfter == r.RetryAfter {
			return v
		}
	}
	return &r.Verdicts[0]
}

// A Verdict is the decision of one policy, with the means to follow it up wherever it was counted.
type Verdict struct {
	Item
	core.Decision

	// Refunded says that [Verdict.Refund] was called, so nothing is left to correct.
	Refunded bool

	localAt int64        // the decision's At on the clock of the gate's memory
	store   core.Limiter // nil in an outage
	counted *tally       // where this process counts the request, if it does

	// For a request that has passed in an outage: whom to tell afterwards, and of when.
	creditor core.Limiter
	admitted time.Time
	doubted  bool // it is to be reported as failed
}

// Renew restarts the life of the permit.
func (v *Verdict) Renew(ctx context.Context) error {
	if v.counted != nil {
		v.counted.move(v.Permit, true)
	}
	return v.onStore(ctx, func(ctx context.Context) error { return v.store.RenewPermit(ctx, v.Subject, v.Permit) })
}

// Release frees the permit. It may be repeated.
func (v *Verdict) Release(ctx context.Context) error {
	if v.counted != nil {
		v.counted.move(v.Permit, false)
	}
	return v.onStore(ctx, func(ctx context.Context) error { return v.store.ReleasePermit(ctx, v.Subject, v.Permit) })
}

// Correct applies delta in this process, and returns the call that applies it to
// the store. That may be repeated if delta has an ID.
func (v *Verdict) Correct(delta core.Charge) (send func(context.Context) error) {
	delta = v.route(delta)
	local := delta
	if local.Undo != 0 {
		local.Undo = v.localAt
	}
	switch {
	case delta.MeterOnly, delta.Admitted != 0:
	case v.counted != nil:
		v.counted.adjust(local)
	case v.Gate.opts.OnOutage == Local:
		v.Gate.memory.Adjust(&v.Subject, local)
	}
	return func(ctx context.Context) error {
		return v.onStore(ctx, func(ctx context.Context) error { return v.store.Adjust(ctx, v.Subject, delta) })
	}
}

// route points a correction at the day of the request, and past limits that were
// not charged. In an outage it notes it for the meter.
func (v *Verdict) route(delta core.Charge) core.Charge {
	if v.Metered {
		delta.At = v.At
	}
	delta.MeterOnly = delta.MeterOnly || v.Billed() && !limit.Charged(&v.Decision)
	if v.creditor != nil {
		v.oweMore(delta)
	}
	return delta
}

// Refund returns the correction that takes the whole charge back.
func (v *Verdict) Refund() core.Charge {
	v.Refunded = true
	delta := limit.Refund(&v.Charge)
	delta.Undo = v.At
	return delta
}

// onStore makes a follow-up call, bounded as the check was.
func (v *Verdict) onStore(ctx context.Context, do func(context.Context) error) error {
	if v.store == nil {
		return nil
	}
	timed := timing.Bound(ctx, v.Gate.opts.Timeout)
	defer timed.Release()
	return do(timed)
}

package gate

import (
	"context"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// A Verdict is a decision, with the means to follow it up wherever it was counted.
type Verdict struct {
	core.Decision
	Subject core.Subject

	// Outage is the store's error, if the decision was made without the store.
	Outage error

	gate    *Gate
	store   core.Limiter // nil in an outage
	counted *tally       // where this process counts the request, if it does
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
	if v.counted != nil {
		v.counted.adjust(delta)
	} else if v.gate.opts.OnOutage == Local {
		v.gate.memory.Adjust(&v.Subject, delta)
	}
	return func(ctx context.Context) error {
		return v.onStore(ctx, func(ctx context.Context) error { return v.store.Adjust(ctx, v.Subject, delta) })
	}
}

// onStore makes a follow-up call, bounded as the check was.
func (v *Verdict) onStore(ctx context.Context, do func(context.Context) error) error {
	if v.store == nil {
		return nil
	}
	timed := timing.Bound(ctx, v.gate.opts.Timeout)
	defer timed.Release()
	return do(timed)
}

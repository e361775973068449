package gate

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// These calls keep a made-up key from leaving anything that lasts. Each is tried
// once: to repeat it would need an ID, which the store would have to keep.

func isQuota(s core.Status) bool { return limit.Long(s.Period) }

// HasQuota reports whether a limit counts by the day or longer.
func (v *Verdict) HasQuota() bool { return slices.ContainsFunc(v.Limits, isQuota) }

func (v *Verdict) named() bool { return v.Subject.Tenant != "" || v.Subject.Caller != "" }

func (v *Verdict) disowning() (delta core.Charge, due bool) {
	charged := v.Billed() || limit.Charged(&v.Decision) && slices.ContainsFunc(v.Limits, func(s core.Status) bool {
		return isQuota(s) || isBalance(s)
	})
	// Only the store knows whether a check with an ID was a repeat.
	if !v.named() || !charged || v.Charge.ID != "" && v.store == nil {
		return delta, false
	}
	delta = v.route(v.Refund())
	delta.Unverified, delta.ID, delta.IDTTL = true, v.Charge.ID, v.Charge.IDTTL
	return delta, true
}

// Disown gives back the quotas and the bill of a request that was answered 401.
func (v *Verdict) Disown(ctx context.Context) error {
	delta, due := v.disowning()
	if !due && v.creditor != nil {
		return v.Doubt(ctx) // a charge with an ID stays, but need not last
	} else if !due {
		return nil
	}
	err := v.onStore(ctx, func(ctx context.Context) error { return v.store.Adjust(ctx, v.Subject, delta) })
	if v.Metered && delta.ID == "" && errors.Is(err, core.ErrNotSent) {
		v.Gate.memory.Owe(v.store, &v.Subject, delta, time.Now(), true)
	}
	return err
}

// Stranger reports whether the store has charged a quota of a subject that may be made
// up, or may do so after an outage.
func (v *Verdict) Stranger() bool {
	if !v.named() || v.Charge.Verified {
		return false
	}
	return v.creditor != nil || v.store != nil && limit.Charged(&v.Decision) &&
		slices.ContainsFunc(v.Limits, func(s core.Status) bool {
			return isQuota(s) && s.Limit != core.Unlimited && limit.Young(s.Limit-s.Remaining, &v.Charge, s.Unit)
		})
}

// Doubt tells the store that the request has failed, if it is a stranger's.
func (v *Verdict) Doubt(ctx context.Context) error {
	if !v.Stranger() {
		return nil
	}
	if v.creditor != nil {
		v.oweMore(v.doubting())
	}
	return v.onStore(ctx, func(ctx context.Context) error { return v.store.Adjust(ctx, v.Subject, v.doubting()) })
}

func (v *Verdict) doubting() core.Charge {
	c := &v.Charge
	return core.Charge{Cost: limit.Amount(c, ""), Units: c.Units, ID: c.ID, IDTTL: c.IDTTL, At: v.At, Doubted: true}
}

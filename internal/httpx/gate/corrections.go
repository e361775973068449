package gate

import (
	"cmp"
	"context"
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// Corrections are what follows an admitted request, by how it ends. They are for
// middleware that calls the store from another process.
type Corrections struct {
	Unauthorized []core.Charge // it was answered 401
	Failed       []core.Charge // it was answered with any other error
	NotRun       []core.Charge // the answer was a replay, or the refusal of middleware further in
}

// CorrectionsOf returns the corrections for a charge that the store has allowed.
func CorrectionsOf(store core.Limiter, subject core.Subject, charge core.Charge, d core.Decision) (c Corrections) {
	v := &Verdict{Item: Item{Subject: subject, Charge: charge}, Decision: d, store: store}
	if delta, due := v.disowning(); due {
		c.Unauthorized = append(c.Unauthorized, delta)
	}
	if v.Stranger() {
		c.Failed = append(c.Failed, v.doubting())
	}
	if charge.ID != "" { // it stands for every repeat, of which one will have run
		return c
	}
	if units := v.Refund().Units; len(units) > 0 && (v.Billed() || limit.Charged(&d)) {
		c.NotRun = append(c.NotRun, v.route(core.Charge{Units: units}))
	}
	if v.Billed() || v.Paid() {
		c.NotRun = append(c.NotRun, v.route(v.Waiver(cmp.Or(charge.Cost, 1))))
	}
	return c
}

// TakeBack undoes an allowed check that its caller will never hear of. Its further policies
// must be for the same subject. A charge with an ID stays, since its retry costs nothing.
func TakeBack(ctx context.Context, store core.Limiter, subject core.Subject, charge core.Charge, d core.Decision) (err error) {
	if charge.ID != "" {
		return nil
	}
	for i, check := range append([]core.Check{{Subject: subject, Charge: charge}}, charge.Also...) {
		subject.Policy = check.Subject.Policy
		v := &Verdict{Item: Item{Subject: subject, Charge: check.Charge}, Decision: d}
		if len(d.Parts) > 0 {
			v.Decision = d.Parts[i]
		}
		if v.Billed() || limit.Charged(&v.Decision) {
			err = errors.Join(err, store.Adjust(ctx, subject, v.route(v.Refund())))
		}
		if v.Permit != 0 {
			err = errors.Join(err, store.ReleasePermit(ctx, subject, v.Permit))
		}
	}
	return err
}

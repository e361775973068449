package gate

import (
	"cmp"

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

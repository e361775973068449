package limit

import (
	"iter"

	"github.com/penstock-gateway/penstock/engine/core"
)

// Admitted yields each policy of a check with its own decision, if d allows the request.
func Admitted(subject core.Subject, charge core.Charge, d core.Decision) iter.Seq2[core.Check, core.Decision] {
	return func(yield func(core.Check, core.Decision) bool) {
		if !d.Allowed() {
			return
		}
		parts := d.Parts
		if len(parts) == 0 {
			parts = []core.Decision{d}
		}
		for i, check := range append([]core.Check{{Subject: subject, Charge: charge}}, charge.Also...) {
			if s := &check.Subject; s.Tenant == "" && s.Caller == "" && s.Address == "" {
				s.Tenant, s.Caller, s.Address = subject.Tenant, subject.Caller, subject.Address
			}
			if i >= len(parts) || !yield(check, parts[i]) {
				return
			}
		}
	}
}

// Refund returns the amounts of a charge as a correction that gives them back.
func Refund(charge *core.Charge) core.Charge {
	delta := core.Charge{Cost: -Amount(charge, ""), Units: make(map[string]int64)}
	for unit, amount := range charge.Units {
		delta.Units[unit] = -amount
	}
	return delta
}

// TakeBack returns the correction that undoes an admitted charge whose caller will never
// hear of it. One with an ID stays, since its retry costs nothing and would pass for free.
func TakeBack(charge *core.Charge, d *core.Decision) (delta core.Charge, due bool) {
	delta = Refund(charge)
	delta.Undo, delta.MeterOnly = d.At, !Charged(d)
	return delta, charge.ID == "" && (Charged(d) || d.Metered)
}

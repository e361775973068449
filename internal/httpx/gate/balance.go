package gate

import (
	"fmt"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// needsStore reports whether the request would spend a balance. No mode lets that
// pass in an outage: every instance would spend the same money, and none record it.
// It first brings the memory up to date, if the store knows its terms even now.
func (v *Verdict) needsStore(store core.Limiter) bool {
	m := v.Gate.memory
	if catalog, ok := store.(describer); ok {
		if terms, err := catalog.Describe(v.Subject); err == nil {
			m.Learn(&v.Subject, &terms)
		}
	}
	t := m.tally(&v.Subject, v.Gate.opts.Assume)
	return !t.dryRun && m.standings.get(m.hash(v.Subject.Tenant)) != core.Exempt &&
		slices.ContainsFunc(t.limits, func(l core.Limit) bool { return l.Algorithm == core.Balance && !l.DryRun })
}

// mayBePrepaid reports whether d bears on [Verdict.needsStore].
func mayBePrepaid(d *core.Decision) bool {
	return d.Outcome == core.Exempt || slices.ContainsFunc(d.Limits, isBalance)
}

func isBalance(s core.Status) bool { return s.Algorithm == core.Balance }

// Paid reports whether a balance was charged for the request.
func (v *Verdict) Paid() bool { return limit.Paid(&v.Decision) }

// Waiver returns the correction that takes a cost off the meter and the balances,
// while it goes on counting against the other limits.
func (v *Verdict) Waiver(cost int64) core.Charge {
	if v.Paid() {
		return core.Charge{Cost: -cost, At: v.At, Admitted: v.At}
	}
	return core.Charge{Cost: -cost, MeterOnly: true}
}

func outOfCredit(d core.Decision) *problem.Problem {
	name := limit.Refuser(d.Limits)
	p := problem.New(problem.OutOfCredit, fmt.Sprintf("Your balance of %s is too low. Waiting will not help.", name))
	p.Limit = name
	return p
}

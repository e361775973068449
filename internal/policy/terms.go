package policy

import (
	"cmp"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/timing"
)

// applyTerms gives each meter the rule that holds for this tenant at this time.
func (op *Op) applyTerms() {
	var plan core.Plan
	var overrides []core.Override
	if op.tenant != nil && op.policy != nil {
		plan, overrides = op.policy.Plans[op.tenant.Plan], op.tenant.Overrides
	}
	for i := range op.meters {
		m := &op.meters[i]
		terms := termsOf(m.Limit)
		if op.tenant != nil && m.Per != core.PerAll {
			terms = patched(terms, plan[m.Name])
			for j := range overrides {
				if o := &overrides[j]; op.inForce(o) && o.Name == m.Name {
					terms = patched(terms, o.Patch)
				}
			}
		}
		m.rule, m.keep = ruleOf(m.Algorithm, terms), 0
		if m.Calendar != "" {
			op.followCalendar(m)
		}
	}
}

func (op *Op) inForce(o *core.Override) bool {
	return o.Policy == op.policy.Name && (o.Expires.IsZero() || op.time.Wall < o.Expires.UnixMilli())
}

func (op *Op) followCalendar(m *meter) {
	m.calendar.Unit, m.calendar.BillingDay = m.Calendar, 0
	if op.tenant != nil && m.Per != core.PerAll {
		m.calendar.BillingDay = op.tenant.BillingDay
	}
	period := m.memo.At(m.calendar, op.time.Wall)
	m.rule.Algorithm, m.rule.Start, m.rule.Period = limit.Calendar, period.Start, period.End-period.Start

	// Totals make a counter live long, which suits the customers that are billed
	// but not every address and caller that was ever seen.
	if op.policy != nil && (m.Per == core.PerAll || m.Per != core.PerCaller && op.Subject.Tenant != "") {
		m.keep = closedPeriods(m.Calendar)
	}
}

// closedPeriods returns how many totals are kept: a month, a quarter or a year of them.
func closedPeriods(unit core.Calendar) int {
	switch unit {
	case core.Day:
		return 31
	case core.Week:
		return 13
	}
	return 12
}

func termsOf(l *core.Limit) core.Patch {
	return core.Patch{Limit: l.Limit, Burst: l.Burst, Period: l.Period}
}

func patched(terms, p core.Patch) core.Patch {
	return core.Patch{
		Limit:  cmp.Or(p.Limit, terms.Limit),
		Burst:  cmp.Or(p.Burst, terms.Burst),
		Period: cmp.Or(p.Period, terms.Period),
	}
}

func ruleOf(algorithm core.Algorithm, terms core.Patch) limit.Rule {
	r := limit.Rule{Algorithm: limit.Fixed, Capacity: terms.Limit, Refill: terms.Limit, Period: timing.Millis(terms.Period)}
	switch algorithm {
	case core.SlidingWindow:
		r.Algorithm = limit.Sliding
	case core.TokenBucket:
		r.Algorithm, r.Capacity = limit.Bucket, cmp.Or(terms.Burst, terms.Limit)
	case core.Concurrency:
		r.Algorithm, r.Period = limit.Concurrent, cmp.Or(r.Period, core.DefaultPermitTTL.Milliseconds())
	}
	return r
}

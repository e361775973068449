package policy

import (
	"cmp"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// applyTerms gives each meter the rule that holds for this tenant at this time.
func (op *Op) applyTerms() {
	var plan core.Plan
	var overrides []core.Override
	if op.tenant != nil && op.policy != nil {
		plan, overrides = op.policy.Plans[op.tenant.Plan], op.tenant.Overrides
	}
	op.tailored = false
	for i := range op.meters {
		m := &op.meters[i]
		terms := limit.TermsOf(m.Limit)
		if op.tenant != nil && m.Per != core.PerAll {
			terms = patched(terms, plan[m.Name])
			for j := range overrides {
				if o := &overrides[j]; op.inForce(o) && o.Name == m.Name {
					terms = patched(terms, o.Patch)
				}
			}
			op.tailored = op.tailored || terms != limit.TermsOf(m.Limit) || m.Calendar == core.Month && op.tenant.BillingDay > 1
		}
		m.Rule, m.keep = limit.RuleOf(m.Limit, terms), 0
		if m.Calendar != "" {
			op.followCalendar(m)
		}
	}
}

// SetBy returns what has the last word on the figures of limit i of an op that has
// run: "override", "plan" or "policy".
func (op *Op) SetBy(i int) string {
	if m := &op.meters[i]; op.tenant != nil && op.policy != nil && m.Per != core.PerAll && !m.Prepaid() {
		if slices.ContainsFunc(op.tenant.Overrides, func(o core.Override) bool { return op.inForce(&o) && o.Name == m.Name }) {
			return "override"
		}
		if _, planned := op.policy.Plans[op.tenant.Plan][m.Name]; planned {
			return "plan"
		}
	}
	return "policy"
}

func (op *Op) inForce(o *core.Override) bool {
	return o.Policy == op.policy.Name && (o.Expires.IsZero() || op.time.Wall < o.Expires.UnixMilli())
}

func (op *Op) followCalendar(m *meter) {
	m.calendar.Unit, m.calendar.BillingDay = m.Calendar, 0
	if op.tenant != nil && m.Per != core.PerAll && m.Per != core.PerAddress {
		m.calendar.BillingDay = op.tenant.BillingDay
	}
	period := m.memo.At(m.calendar, op.time.Wall)
	m.Rule.Algorithm, m.Rule.Start, m.Rule.Period = limit.Calendar, period.Start, period.End-period.Start

	// Totals make a counter live long, which suits the customers that are billed
	// but not every address and caller that was ever seen.
	if op.policy != nil && (m.Per == core.PerAll || m.Per != core.PerCaller && m.Per != core.PerAddress && op.Subject.Tenant != "") {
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

func patched(terms, p core.Patch) core.Patch {
	return core.Patch{
		Limit:  cmp.Or(p.Limit, terms.Limit),
		Burst:  cmp.Or(p.Burst, terms.Burst),
		Period: cmp.Or(p.Period, terms.Period),
	}
}

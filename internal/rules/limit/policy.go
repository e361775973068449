package limit

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A Question is the check of one policy.
type Question struct {
	Meters []*Meter
	Charge *core.Charge
	Time   Time

	DryRun          bool // of the policy or the server; the charge has its own
	Blocked, Exempt bool // the tenant's standing

	// Repeat says that a charge with this ID was admitted before, with Permit. A
	// repeat pays nothing, but needs a permit like any request in flight.
	Repeat bool
	Permit core.Token

	// Decide fills these in. It uses the decision's Limits again.
	Decision *core.Decision
	Charged  bool
}

// Decide charges the meters of all the questions, or none if one refuses. A policy
// in a dry run that has no room goes uncharged, and stops no other. Decide calls
// newPermit for each policy in which the request needs a permit.
func Decide(questions []*Question, newPermit func() core.Token) error {
	passes := true
	for _, q := range questions {
		if err := q.ask(); err != nil {
			return err
		}
		passes = passes && (q.Charged || q.Exempt || q.dryRun())
	}
	for _, q := range questions {
		q.Charged = q.Charged && passes
		q.answer(passes, newPermit)
	}
	return nil
}

func (q *Question) dryRun() bool { return q.DryRun || q.Charge.DryRun }

// ask sets Charged if every limit that may refuse has room.
func (q *Question) ask() error {
	if q.Charged = !q.Exempt && !q.Blocked; !q.Charged {
		return nil
	}
	var tooCostly *Meter
	excluded := false
	for _, m := range q.Meters {
		switch amount := Amount(q.Charge, m.Unit); {
		case m.concurrent():
			if q.Permit == 0 || !m.Counter.Holds(q.Permit) {
				m.Ask(q.Time, 1)
			}
		case !q.Repeat:
			if m.Ask(q.Time, max(amount, 1)); amount > m.Rule.Capacity && !m.DryRun && !m.Prepaid() {
				tooCostly = cmp.Or(tooCostly, m)
			}
		}
		q.Charged = q.Charged && (!m.exceeded || m.DryRun)
		excluded = excluded || m.Rule.Capacity == 0 && m.exceeded && !m.DryRun
	}
	// An error would turn the request away, which a dry run never does.
	if tooCostly != nil && !excluded && !q.dryRun() {
		return tooCostly.tooCostly()
	}
	if !q.Charged && len(q.Meters) > 1 {
		q.forecastJointly()
	}
	return nil
}

func (q *Question) answer(passes bool, newPermit func() core.Token) {
	d := q.Decision
	*d = core.Decision{Limits: d.Limits[:0], DryRun: q.DryRun, At: q.Time.Now}
	switch {
	case q.Exempt:
		d.Outcome = core.Exempt
	case q.Blocked && q.dryRun():
		d.Outcome = core.WouldRefuse
	case q.Blocked:
		d.Outcome = core.Blocked
	default:
		if q.Charged {
			q.chargeAll(d, newPermit)
		}
		q.describe(d, passes)
	}
}

// Amount returns what a check charges the limits that count a unit.
func Amount(c *core.Charge, unit string) int64 {
	if unit == "" {
		return cmp.Or(c.Cost, 1)
	}
	return c.Units[unit]
}

func (m *Meter) tooCostly() error {
	field := "cost"
	if m.Unit != "" {
		field = "units." + m.Unit
	}
	return &core.InvalidError{Field: field, Reason: fmt.Sprintf("is more than limit %q could ever admit, which is %d", m.Name, m.Rule.Capacity)}
}

// chargeAll charges the meters that have room.
func (q *Question) chargeAll(d *core.Decision, newPermit func() core.Token) {
	for _, m := range q.Meters {
		switch {
		case m.exceeded, m.aloof():
		case m.concurrent():
			if d.Permit = cmp.Or(d.Permit, q.Permit); d.Permit == 0 {
				d.Permit = newPermit()
			}
			if life := duration(m.Rule.Period); d.PermitTTL == 0 || life < d.PermitTTL {
				d.PermitTTL = life
			}
			m.Hold(q.Time, d.Permit)
		case !q.Repeat:
			m.add(Amount(q.Charge, m.Unit))
		}
	}
}

func (q *Question) describe(d *core.Decision, passes bool) {
	d.Outcome = core.Allowed
	for _, m := range q.Meters {
		if !passes && (m.DryRun || q.dryRun()) {
			m.exceeded, m.wait, m.turn = false, 0, 0 // nobody should be told that this one refused
		}
		if m.exceeded {
			d.Outcome = core.WouldRefuse
		}
		if !q.dryRun() { // whose penalty would hold for the checks that are enforced
			m.penalize(q.Time)
		}
		if m.Dirty {
			m.Expires = 0 // it is about to get a new life
		}
		d.Limits = append(d.Limits, core.Status{})
		m.report(&d.Limits[len(d.Limits)-1], q.Time)
	}
	if !passes {
		d.Outcome = core.Refused
	}
	summarize(d)
}

// summarize gives a decision the figures of its tightest limit.
func summarize(d *core.Decision) {
	s := Tightest(d.Limits)
	if s == nil {
		return
	}
	d.Remaining, d.Reset = s.Remaining, s.Reset
	if d.Outcome == core.Refused && excludes(s) {
		d.Outcome = core.NotInPlan
	} else if d.Outcome == core.Refused && unpaid(s) {
		d.Outcome = core.OutOfCredit
	} else if d.Outcome == core.Refused {
		d.RetryAfter = s.RetryAfter
	}
}

// gravity lists the outcomes so that the later of two speaks for both.
var gravity = []core.Outcome{core.Exempt, core.Allowed, core.WouldRefuse, core.Refused, core.OutOfCredit, core.NotInPlan, core.Blocked}

// Combine makes d the decision over the parts. It uses the Limits of d again.
func Combine(d *core.Decision, parts []core.Decision) {
	*d = core.Decision{Limits: d.Limits[:0], Parts: parts, At: parts[0].At}
	for i := range parts {
		if slices.Index(gravity, parts[i].Outcome) > slices.Index(gravity, d.Outcome) {
			d.Outcome = parts[i].Outcome
		}
		d.Limits = append(d.Limits, parts[i].Limits...)
	}
	summarize(d)
}

// Charged reports whether the limits were charged for the request that d decides.
func Charged(d *core.Decision) bool {
	s := Tightest(d.Limits)
	return s != nil && d.Allowed() && (!s.Exceeded || s.DryRun)
}

// Bystander reports whether d is the part of a policy that had room for a request
// which another policy stopped. It has neither allowed nor refused anything.
func Bystander(d *core.Decision) bool { return d.Outcome == core.Refused && Refuser(d.Limits) == "" }

// ValidateAmounts refuses the amounts that no check may have or, if signed, no correction.
func ValidateAmounts(c *core.Charge, signed bool) error {
	least, rule := int64(0), "must be from 0 to 2^53"
	if signed {
		least, rule = -core.MaxCount, "must be from -2^53 to 2^53"
	}
	if c.Cost < least || c.Cost > core.MaxCount {
		return &core.InvalidError{Field: "cost", Reason: rule}
	}
	if len(c.Units) == 0 {
		return nil // starting to range over a map is not free
	}
	for unit, n := range c.Units {
		if n < least || n > core.MaxCount {
			return &core.InvalidError{Field: fmt.Sprintf("units.%.64s", unit), Reason: rule}
		}
	}
	return nil
}

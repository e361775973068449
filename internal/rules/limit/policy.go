package limit

import (
	"cmp"
	"fmt"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A Question is a check of a whole policy.
type Question struct {
	Charge *core.Charge
	Time   Time

	DryRun          bool // of the policy or the server; the charge has its own
	Blocked, Exempt bool // the tenant's standing

	// Repeat says that a charge with this ID was admitted before, with Permit. A
	// repeat pays nothing, but needs a permit like any request in flight.
	Repeat bool
	Permit core.Token
}

// Decide charges all the meters or none, and reports which. It fills in d, whose
// Limits it uses again, and calls newPermit if the request needs a permit.
func Decide(d *core.Decision, meters []*Meter, q *Question, newPermit func() core.Token) (charged bool, err error) {
	*d = core.Decision{Limits: d.Limits[:0], DryRun: q.DryRun}
	dryRun := q.DryRun || q.Charge.DryRun
	switch {
	case q.Exempt:
		d.Outcome = core.Exempt
	case q.Blocked && dryRun:
		d.Outcome = core.WouldRefuse
	case q.Blocked:
		d.Outcome = core.Blocked
	default:
		if charged, err = q.askAll(meters, dryRun); err != nil {
			return false, err
		}
		if charged {
			q.chargeAll(d, meters, newPermit)
		}
		describe(d, meters, q.Time, !charged && !dryRun)
	}
	return charged, nil
}

// askAll reports whether every limit that may refuse has room.
func (q *Question) askAll(meters []*Meter, dryRun bool) (fits bool, err error) {
	fits = true
	for _, m := range meters {
		switch amount := q.amount(m); {
		case m.concurrent():
			if q.Permit == 0 || !m.Counter.Holds(q.Permit) {
				m.Ask(q.Time, 1)
			}
		case q.Repeat:
		case amount <= m.Rule.Capacity:
			m.Ask(q.Time, max(amount, 1))
		case dryRun || m.DryRun:
			m.exceeded = true // an error would turn the request away, which a dry run never does
		default:
			return false, m.tooCostly()
		}
		fits = fits && (!m.exceeded || m.DryRun)
	}
	return fits, nil
}

func (q *Question) amount(m *Meter) int64 {
	if m.Unit == "" {
		return cmp.Or(q.Charge.Cost, 1)
	}
	return q.Charge.Units[m.Unit]
}

func (m *Meter) tooCostly() error {
	field := "cost"
	if m.Unit != "" {
		field = "units." + m.Unit
	}
	return &core.InvalidError{Field: field, Reason: fmt.Sprintf("is more than limit %q could ever admit, which is %d", m.Name, m.Rule.Capacity)}
}

// chargeAll charges the meters that have room.
func (q *Question) chargeAll(d *core.Decision, meters []*Meter, newPermit func() core.Token) {
	for _, m := range meters {
		switch {
		case m.exceeded:
		case m.concurrent():
			if d.Permit = cmp.Or(d.Permit, q.Permit); d.Permit == 0 {
				d.Permit = newPermit()
			}
			if life := duration(m.Rule.Period); d.PermitTTL == 0 || life < d.PermitTTL {
				d.PermitTTL = life
			}
			m.Hold(q.Time, d.Permit)
		case !q.Repeat:
			m.add(q.amount(m))
		}
	}
}

func describe(d *core.Decision, meters []*Meter, t Time, refused bool) {
	d.Outcome = core.Allowed
	for _, m := range meters {
		if refused && m.DryRun {
			m.exceeded, m.wait = false, 0 // nobody should be told that this one refused
		}
		if m.exceeded {
			d.Outcome = core.WouldRefuse
		}
		if m.Dirty {
			m.Expires = 0 // it is about to get a new life
		}
		d.Limits = append(d.Limits, m.Status(t))
	}
	if s := Tightest(d.Limits); s != nil {
		d.Remaining, d.Reset = s.Remaining, s.Reset
		if refused {
			d.Outcome, d.RetryAfter = core.Refused, s.RetryAfter
		}
	}
}

// Charged reports whether the limits were charged for the request that d decides.
func Charged(d *core.Decision) bool {
	s := Tightest(d.Limits)
	return s != nil && (!s.Exceeded || s.DryRun)
}

// Adjust corrects the meters by the signed amounts of delta.
func Adjust(meters []*Meter, delta *core.Charge, t Time) {
	for _, m := range meters {
		n := delta.Cost
		if m.Unit != "" {
			n = delta.Units[m.Unit]
		}
		// A refund of nothing must not open a window.
		if !m.concurrent() && (n > 0 || m.Counter.InUse(t) > 0) {
			m.add(n)
		}
	}
}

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

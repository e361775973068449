package limit

import (
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A prepaid counter has the sum of all credits as its capacity, and of all charges
// as its use. So no refund gives back more than was spent.

// Prepaid reports whether the meter is a balance.
func (m *Meter) Prepaid() bool { return m.Rule.Algorithm == Prepaid }

// Balance returns what is left of a prepaid counter, which is negative in debt.
func (c *Counter) Balance() int64 { return c.Credited - c.Used }

// Credit adds to a balance, unless that would take the sum of its credits past [core.MaxCount].
func (m *Meter) Credit(amount int64) bool {
	if amount > core.MaxCount-m.Counter.Credited {
		return false
	}
	m.Counter.Credited += amount
	m.Dirty = true
	return true
}

// beginPrepaid is Begin for a balance, to which time does nothing.
func (m *Meter) beginPrepaid() {
	if m.Counter.Algorithm != Prepaid {
		m.Counter = Counter{Algorithm: Prepaid}
	}
	m.Rule.Capacity, m.Rule.Refill = m.Counter.Credited, m.Counter.Credited
	m.Dirty, m.exceeded, m.wait = false, false, 0
}

// Paid reports whether a balance was charged for the request that d decides.
func Paid(d *core.Decision) bool {
	return Charged(d) && slices.ContainsFunc(d.Limits, func(s core.Status) bool { return s.Algorithm == core.Balance && !s.Exceeded })
}

// unpaid reports whether a balance refused.
func unpaid(s *core.Status) bool { return s.Exceeded && s.Algorithm == core.Balance }

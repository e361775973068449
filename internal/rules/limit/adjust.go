package limit

import (
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// Adjust corrects the meters by the signed amounts of delta, and begins its pause.
func Adjust(meters []*Meter, delta *core.Charge, t Time) {
	for _, m := range meters {
		if delta.Pause > 0 {
			m.pause(t.Now + timing.Millis(delta.Pause))
		}
		n := delta.Cost
		if m.Unit != "" {
			n = delta.Units[m.Unit]
		}
		switch {
		case m.concurrent(), m.aloof():
		case delta.Undo != 0 && n < 0 && !m.Prepaid():
			m.undo(-n, delta.Undo, t)
		case n > 0 || m.Counter.InUse(t) > 0: // a refund of nothing must not open a window
			m.add(n)
		}
	}
}

// undo takes back n that was charged at that time, from the window that it went
// to. To refund a later window would let that one admit more than its limit.
func (m *Meter) undo(n, charged int64, t Time) {
	c := &m.Counter
	if c.Closed != 0 && c.Closed-m.Rule.Penalty-charged < c.Period {
		c.Closed, m.Dirty = 0, true // the limit was full only with this charge
	}
	if c.InUse(t) == 0 {
		return
	}
	switch {
	case charged >= c.countsSince(m.Rule, t):
		m.add(-n)
	case c.Algorithm == Sliding && charged >= c.Start-c.Period:
		c.Previous, m.Dirty = max(c.Previous-n, 0), true
	}
	if c.Used == 0 && c.Previous == 0 && c.Closed == 0 && c.Algorithm != Calendar {
		*c = Counter{} // the window opens with the first charge that stays
	}
}

// countsSince returns the time of the oldest charge that may be part of Used.
func (c *Counter) countsSince(r Rule, t Time) int64 {
	switch c.Algorithm {
	case Calendar:
		return t.Now - (t.Wall - c.Start)
	case Bucket:
		fill, _ := mulDiv(r.Capacity, c.Period, 0, r.Refill)
		return t.Now - fill
	}
	return c.Start
}

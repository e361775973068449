package limit

import (
	"math"

	"github.com/penstock-gateway/penstock/engine/core"
)

// Notified says which thresholds of a limit have been reported. The zero value is for none.
type Notified struct {
	Since int64 // the period that it is about
	Mark  int64 // the highest percentage reported; for a balance, MaxInt64 less the lowest amount
}

// rank orders the thresholds of m as they are reached, from 1.
func (m *Meter) rank(threshold int64) int64 {
	if m.Prepaid() {
		return math.MaxInt64 - threshold
	}
	return threshold
}

// Reached reports whether m is at or past one of its thresholds.
func (m *Meter) Reached(threshold int64, t Time) bool {
	if m.Prepaid() {
		return m.Counter.Used > 0 && m.Counter.Balance() <= threshold
	}
	whole, part := m.Rule.Capacity/100, m.Rule.Capacity%100
	return m.Rule.Capacity > 0 && m.Counter.InUse(t) >= whole*threshold+(part*threshold+99)/100
}

// Spent reports whether m has turned a check away for want of room, so that its use may
// never reach a threshold. A charge above all the use so far is too large to show that.
func (m *Meter) Spent(c *core.Charge, t Time) bool {
	amount := max(Amount(c, m.Unit), 1)
	return m.exceeded && m.Rule.Capacity > 0 && amount > m.Counter.Remaining(m.Rule, t) && amount <= m.Counter.InUse(t)
}

// Current returns n as it stands in the present period of m, and when that is over,
// which for a balance is never. A bucket or a sliding window has no periods of
// its own, so one begins with its first report.
func (n Notified) Current(m *Meter, t Time) (_ Notified, until int64) {
	since := m.Counter.Start
	switch m.Rule.Algorithm {
	case Prepaid:
		return n, 0
	case Bucket, Sliding:
		if since = t.Now; t.Now < n.Since+m.Rule.Period {
			since = n.Since
		}
	}
	if since != n.Since {
		n = Notified{Since: since}
	}
	if m.Rule.Algorithm == Calendar {
		return n, m.Counter.Deadline
	}
	return n, since + m.Rule.Period
}

// Has reports whether a threshold of m has been reported.
func (n Notified) Has(m *Meter, threshold int64) bool { return m.rank(threshold) <= n.Mark }

// With returns n once a threshold has been reported.
func (n Notified) With(m *Meter, threshold int64) Notified {
	n.Mark = max(n.Mark, m.rank(threshold))
	return n
}

// Credited returns n after a credit, which renews the thresholds that the balance is now above.
func (n Notified) Credited(m *Meter) Notified {
	n.Mark = min(n.Mark, m.rank(max(m.Counter.Balance(), 0)))
	return n
}

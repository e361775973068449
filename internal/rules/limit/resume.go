package limit

import "github.com/penstock-gateway/penstock/engine/core"

// Resume returns a counter that goes on from a status reported at now, and its
// rule. It is not for concurrency limits, whose permits a status does not list.
//
// A calendar period becomes a fixed window that ends with it. All the use of a
// sliding window counts as that of its current half, which errs on the strict side.
func Resume(s *core.Status, now int64) (Counter, Rule) {
	l := FromStatus(s)
	r := RuleOf(&l, TermsOf(&l))
	c := Counter{Algorithm: r.Algorithm, Start: now, Period: r.Period, Used: r.Capacity - s.Remaining}
	if c.Used <= 0 || c.Period <= 0 {
		return Counter{}, r
	}
	if s.PenaltyLeft > 0 {
		if c.Closed = now + s.PenaltyLeft.Milliseconds(); s.Reset == s.PenaltyLeft {
			c.Used = 0 // the allowance is whole by the time that the penalty ends
			return c, r
		}
	}
	switch reset := s.Reset.Milliseconds(); r.Algorithm {
	case Bucket:
		// The time to refill tells of debt, and of the part of a token that is back.
		if missing, part := mulDiv(reset, r.Refill, r.Period-1, r.Period); missing == c.Used || missing > c.Used && s.Remaining == 0 {
			c.Used, c.Fraction = missing, r.Period-1-part
		}
	case Sliding:
		c.Start = min(max(now+reset-2*r.Period+(r.Period-1)/c.Used, now-r.Period+1), now)
	default:
		c.Start = min(now+reset-r.Period, now)
	}
	return c, r
}

// FromStatus returns the limit that a status shows, with the tenant's figures.
func FromStatus(s *core.Status) core.Limit {
	if s.Algorithm == core.Balance {
		return core.Limit{Name: s.Name, Algorithm: s.Algorithm, Per: s.Per, Unit: s.Unit, DryRun: s.DryRun}
	}
	return core.Limit{
		Name: s.Name, Algorithm: s.Algorithm, Limit: s.Limit, Period: s.Period, Burst: s.Burst,
		Per: s.Per, Unit: s.Unit, Penalty: s.Penalty, DryRun: s.DryRun,
	}
}

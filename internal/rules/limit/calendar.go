package limit

import (
	"cmp"
	"slices"
)

// grace is how long a calendar window may outlast its time on the steady clock.
// A small step of the wall clock so moves the window's end instead of ending it
// twice, and a large step back keeps nobody waiting for more than this.
const grace = 60_000

// Over reports whether c is a Calendar counter whose window does not hold t.
func (c *Counter) Over(t Time) bool {
	return c.Algorithm == Calendar && (t.Wall < c.Start || t.Wall >= c.Start+c.Period || t.Now >= c.Deadline)
}

func (c *Counter) advanceCalendar(r Rule, t Time) (recast bool) {
	switch {
	case c.Over(t):
		c.open(r, t)
	case c.Start != r.Start || c.Period != r.Period: // another zone, unit or billing day
		c.follow(r, t)
		return true
	}
	return false
}

// follow gives the window the bounds of the rule's period.
func (c *Counter) follow(r Rule, t Time) {
	c.Start, c.Period = r.Start, r.Period
	c.Deadline = t.Now + r.Start + r.Period - t.Wall + grace
}

// A Total is the use of a calendar window that its counter has left.
type Total struct {
	Start, Period, Used, Deadline int64
}

// Turn moves a counter that is [Counter.Over] to the period of r, and returns
// totals with the window it left filed among them: the latest first, and at
// most keep. If the wall clock had only strayed from the period of r, the
// counter gets its use back.
func (c *Counter) Turn(r Rule, t Time, totals []Total, keep int) []Total {
	left := Total{Start: c.Start, Period: c.Period, Used: c.Used, Deadline: c.Deadline}
	c.open(r, t)
	if i := indexOf(totals, r.Start, r.Period); i >= 0 && t.Now < totals[i].Deadline {
		c.Used = totals[i].Used
		if r.Start < left.Start {
			c.Deadline = min(c.Deadline, totals[i].Deadline)
		}
		totals = slices.Delete(totals, i, i+1)
	}
	return File(totals, left, keep)
}

// File adds use, which may be negative, to totals, and returns the latest keep of them.
func File(totals []Total, use Total, keep int) []Total {
	if i := indexOf(totals, use.Start, use.Period); i < 0 {
		totals = append(totals, use)
	} else {
		totals[i].Used = min(totals[i].Used+use.Used, MaxUsed)
	}
	totals = slices.DeleteFunc(totals, func(t Total) bool { return t.Used <= 0 })
	slices.SortFunc(totals, func(a, b Total) int { return cmp.Compare(b.Start, a.Start) })
	return totals[:min(len(totals), keep)]
}

func indexOf(totals []Total, start, period int64) int {
	return slices.IndexFunc(totals, func(t Total) bool { return t.Start == start && t.Period == period })
}

// Package calendar finds the day, week or month that holds an instant in a
// time zone. Times are Unix milliseconds.
package calendar

import (
	"sort"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A Calendar cuts time into periods, with no gaps and no overlaps.
type Calendar struct {
	Unit       core.Calendar
	Zone       *time.Location
	BillingDay int // on which a month begins; zero means 1
}

// A Period runs from Start up to but not including End.
type Period struct{ Start, End int64 }

// Contains reports whether t is in the period.
func (p Period) Contains(t int64) bool { return p.Start <= t && t < p.End }

// At returns the period that contains t.
func (c Calendar) At(t int64) Period {
	local := time.UnixMilli(t).In(c.Zone)
	// The date gives the period or a neighbour: the billing day may be still to
	// come, and some zones have set their clocks back over midnight.
	n := 0
	for t < c.boundary(local, n) {
		n--
	}
	for t >= c.boundary(local, n+1) {
		n++
	}
	return Period{c.boundary(local, n), c.boundary(local, n+1)}
}

// boundary returns the start of the period n after the one named by local's date.
func (c Calendar) boundary(local time.Time, n int) int64 {
	year, month, day := local.Date()
	switch c.Unit {
	case core.Week:
		sinceMonday := (int(local.Weekday()) + 6) % 7
		day += 7*n - sinceMonday
	case core.Month:
		month += time.Month(n)
		last := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		day = min(max(c.BillingDay, 1), last)
	default:
		day += n
	}
	return c.firstSecond(time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix()) * 1000
}

// firstSecond returns when the zone's clocks first show midnight or later, with
// midnight given as if it were UTC. Where a zone skips or repeats that time,
// [time.Date] does not say which instant it picks.
func (c Calendar) firstSecond(midnight int64) int64 {
	const day = 24 * 60 * 60
	before, after := c.offset(midnight-day), c.offset(midnight+day)
	for _, offset := range [...]int64{before, after} {
		if c.offset(midnight-offset) == offset {
			return midnight - offset
		}
	}
	// The clocks skipped midnight, so the day begins with the skip.
	from := midnight - after
	return from + int64(sort.Search(int(after-before), func(i int) bool {
		return c.offset(from+int64(i)) == after
	}))
}

func (c Calendar) offset(second int64) int64 {
	_, offset := time.Unix(second, 0).In(c.Zone).Zone()
	return int64(offset)
}

// A Memo remembers one answer of [Calendar.At], which costs more than the rest
// of a check. The zero value is ready, and is for one goroutine at a time.
type Memo struct {
	calendar Calendar
	period   Period
}

// At returns c.At(t).
func (m *Memo) At(c Calendar, t int64) Period {
	if m.calendar != c || !m.period.Contains(t) {
		m.calendar, m.period = c, c.At(t)
	}
	return m.period
}

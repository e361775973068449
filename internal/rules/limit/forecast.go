package limit

import (
	"math"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A forecast is a copy of a counter that serves its line ahead of time. It takes
// it that nobody gives up, and that permits are held until they expire.
type forecast struct {
	counter Counter
	rule    Rule
	now     int64 // how far it has come
	opens   int64
	ahead   []Ticket // that it has yet to serve
	need    int64    // of the check that follows them
}

// opens returns when the pause and the penalty are both over.
func (m *Meter) opens() int64 { return max(m.Line.Paused, m.Counter.Closed) }

func (m *Meter) forecast(t Time) forecast {
	ahead, _ := m.Line.find(m.ticket)
	f := forecast{counter: m.Counter, rule: m.Rule, now: t.Now, opens: m.opens(), ahead: m.Line.Tickets[:ahead], need: m.need}
	c := &f.counter
	if c.Permits = slices.Clone(c.Permits); c.Algorithm == Calendar { // later periods are taken to be as long
		c.Start = t.Now + min(c.Start+c.Period-t.Wall, c.Deadline-t.Now) - c.Period
		c.Algorithm, f.rule.Algorithm = Fixed, Fixed
	}
	return f
}

// room returns when need fits.
func (f *forecast) room(need int64) int64 {
	return max(f.now+f.counter.Wait(f.rule, Time{Now: f.now}, min(need, f.rule.Capacity)), f.opens)
}

func (f *forecast) isNext(number core.Token) bool {
	return len(f.ahead) > 0 && f.ahead[0].Number == number
}

func (f *forecast) serveNext(at int64) {
	t := Time{Now: at}
	if f.counter.Advance(f.rule, t); f.rule.Algorithm == Concurrent {
		f.counter.Hold(f.rule, t, 0)
	} else {
		f.counter.Add(min(f.ahead[0].Need, f.rule.Capacity))
	}
	f.now, f.ahead = at, f.ahead[1:]
}

// untilTurn returns the wait until a check has room in all the counters. A ticket
// that is in several of them is served when the slowest has room.
func untilTurn(t Time, counters ...forecast) int64 {
	for {
		next, at := core.Token(math.MaxInt64), t.Now
		for i := range counters {
			if f := &counters[i]; len(f.ahead) > 0 {
				next = min(next, f.ahead[0].Number)
			}
		}
		for i := range counters {
			if f := &counters[i]; next == math.MaxInt64 {
				at = max(at, f.room(f.need))
			} else if f.isNext(next) {
				at = max(at, f.room(f.ahead[0].Need))
			}
		}
		if next == math.MaxInt64 || at-t.Now >= Forever {
			return min(at-t.Now, Forever)
		}
		for i := range counters {
			if f := &counters[i]; f.isNext(next) {
				f.serveNext(at)
			}
		}
	}
}

// forecastJointly gives the tightest limit the wait for them all. That is longer
// than its own if those ahead are let in by one limit and then spread out by another.
func (q *Question) forecastJointly() {
	var counters []forecast
	var tightest *Meter
	for _, m := range q.Meters {
		if m.lined() && !m.concurrent() && m.need > 0 {
			if counters = append(counters, m.forecast(q.Time)); tightest == nil || m.wait > tightest.wait {
				tightest = m
			}
		}
	}
	if len(counters) > 1 && tightest.wait > 0 {
		tightest.turn = untilTurn(q.Time, counters...)
	}
}

package limit

import (
	"cmp"
	"math"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A Line is what stands between a check and the room in a counter. A check passes
// only if there is room for it and for every ticket ahead of it.
type Line struct {
	Paused  int64    // until when nothing passes; zero without a pause
	Tickets []Ticket // by number
}

// A Ticket holds the place of a check that waits.
type Ticket struct {
	Number core.Token
	Need   int64
	Until  int64 // when it lapses, so that a node which has died holds nobody up
}

// Empty reports whether there is neither a pause nor a ticket.
func (l *Line) Empty() bool { return l.Paused == 0 && len(l.Tickets) == 0 }

// Expires returns the time from which the line is empty.
func (l *Line) Expires() int64 {
	until := l.Paused
	for _, t := range l.Tickets {
		until = max(until, t.Until)
	}
	return until
}

func (l *Line) advance(now int64) {
	if l.Paused <= now {
		l.Paused = 0
	}
	l.Tickets = slices.DeleteFunc(l.Tickets, func(t Ticket) bool { return t.Until <= now })
}

// find returns how many tickets are ahead of number, and whether that is in the line. Zero is last.
func (l *Line) find(number core.Token) (ahead int, found bool) {
	return slices.BinarySearchFunc(l.Tickets, cmp.Or(number, math.MaxInt64), func(t Ticket, n core.Token) int { return cmp.Compare(t.Number, n) })
}

// binds reports whether the meter is one whose refusals end with time.
func (m *Meter) binds() bool {
	return !m.Prepaid() && !m.DryRun && m.Rule.Capacity != core.Unlimited && m.Rule.Capacity != 0
}

// lined reports whether a line applies to the meter.
func (m *Meter) lined() bool { return !m.Line.Empty() && m.binds() }

// pause lets nothing pass before until. It never shortens a pause.
func (m *Meter) pause(until int64) {
	if m.binds() && until > m.Line.Paused {
		m.Line.Paused, m.Dirty = until, true
	}
}

func (m *Meter) stand(t Ticket) {
	if i, found := m.Line.find(t.Number); !found {
		m.Line.Tickets, m.Dirty = slices.Insert(m.Line.Tickets, i, t), true
	} else if m.Line.Tickets[i] != t {
		m.Line.Tickets[i], m.Dirty = t, true
	}
}

// Leave takes a ticket out of the line, if it is there.
func (m *Meter) Leave(number core.Token) {
	if i, found := m.Line.find(number); found {
		m.Line.Tickets, m.Dirty = slices.Delete(m.Line.Tickets, i, i+1), true
	}
}

// unclaimed returns how much of what is left the line does not keep.
func (l *Line) unclaimed(left int64) int64 {
	if l.Paused != 0 {
		return 0
	}
	for _, t := range l.Tickets {
		left = max(left-t.Need, 0)
	}
	return left
}

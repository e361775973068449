package policy

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/engine/core"
)

// maxWaiters is how many checks may wait on one node.
const maxWaiters = 1 << 15

// lines are the turns that wait on this node, by the counter that they wait for.
type lines struct {
	waiters atomic.Int64

	mu   sync.Mutex // guards byID
	byID map[lineID][]inLine
}

type lineID struct {
	namespace string
	db        int
	key       string
}

type inLine struct {
	ticket   core.Token
	outlasts int64 // as the turn last found it
	turn     *Turn
}

// Following returns how many checks wait behind another on this node, which the
// back end does not count as parked.
func (s *Service) Following() int64 {
	s.lines.mu.Lock()
	defer s.lines.mu.Unlock()
	return s.lines.waiters.Load() - int64(len(s.lines.byID))
}

func (l *lines) full() bool { return l.waiters.Load() >= maxWaiters }

// enter moves t to a line, and reports whether it is the first there. It wakes
// those whom a pause that t has found may have made late.
func (l *lines) enter(t *Turn, id lineID) bool {
	if t.line != id {
		l.leave(t)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byID == nil {
		l.byID = map[lineID][]inLine{}
	}
	if t.line != id {
		at, _ := slices.BinarySearchFunc(l.byID[id], t.run.Ticket, func(in inLine, ticket core.Token) int { return cmp.Compare(in.ticket, ticket) })
		t.line, l.byID[id] = id, slices.Insert(l.byID[id], at, inLine{ticket: t.run.Ticket, turn: t})
		l.waiters.Add(1)
	}
	line := l.byID[id]
	for i := range line {
		if in := &line[i]; in.turn == t {
			in.outlasts = t.run.Outlasts
		} else if in.outlasts < t.run.Paused {
			in.outlasts = t.run.Paused // once is enough
			in.turn.wake()
		}
	}
	return line[0].turn == t
}

// leave takes t out of its line, and wakes the turn that this brings to the front.
func (l *lines) leave(t *Turn) {
	id := t.line
	if id == (lineID{}) {
		return
	}
	t.line = lineID{}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters.Add(-1)
	wasFirst := l.byID[id][0].turn == t
	rest := slices.DeleteFunc(l.byID[id], func(in inLine) bool { return in.turn == t })
	if l.byID[id] = rest; len(rest) == 0 {
		delete(l.byID, id)
	} else if wasFirst {
		rest[0].turn.wake()
	}
}

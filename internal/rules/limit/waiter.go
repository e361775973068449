package limit

import "github.com/penstock-gateway/penstock/engine/core"

const (
	// MaxLine is how many checks may wait for one counter.
	MaxLine = 1024

	// A waiter renews its ticket when it is overdue by ticketSlack, or else after
	// ticketRenewal. The ticket lapses ticketGrace later.
	ticketSlack   = 1000
	ticketRenewal = 10_000
	ticketGrace   = 2000
)

// A Waiter is a check that may wait, from each time that it asks to the next.
//
// It waits for one counter at a time, that of the narrowest limit which has no
// room. It has a ticket in the limits up to that breadth, and none in wider ones,
// so that a tenant which waits for its own limit keeps nothing from other tenants.
// Its number stays the same, so the oldest waiter is first in every line.
type Waiter struct {
	Deadline int64
	Ticket   core.Token // zero until it first waits

	// While it waits, it must ask again by Renew. Nothing but a write to the counter
	// gives it room before Wake, and nothing before those ahead of it there have room.
	Renew, Wake int64

	// Paused is the end of any pause of the counter that it waits for. One that
	// ends after Outlasts may make it miss its deadline.
	Paused, Outlasts int64
}

// Queue puts the waiter in line, and returns the meter that it waits for. It returns
// nil, with the waiter out of every line, if [Decide] is to answer the questions now:
// because there is room, or will be none by the deadline, or a line is full.
func (w *Waiter) Queue(questions []*Question, newTicket func() core.Token) (*Meter, error) {
	for _, q := range questions {
		for _, m := range q.Meters {
			m.ticket = w.Ticket
		}
		if err := q.ask(); err != nil {
			return nil, err
		}
	}
	now := questions[0].Time.Now
	on, least := obstacle(questions)
	if now >= w.Deadline || now+least > w.Deadline || on != nil && w.findsFull(questions, on) {
		on = nil
	}
	if on != nil {
		w.schedule(now, on, max(least, on.wait), newTicket)
		w.Paused, w.Outlasts = on.Line.Paused, max(now, on.Line.Paused)+w.Deadline-(now+least)
	}
	for _, q := range questions {
		for _, m := range q.Meters {
			if on != nil && w.belongs(q, m, on) {
				m.stand(Ticket{Number: w.Ticket, Need: m.need, Until: w.Renew + ticketGrace})
			} else {
				m.Leave(w.Ticket)
			}
		}
	}
	return on, nil
}

// obstacle returns the meter to wait for, and the least wait for them all. It
// returns nil if no wait is needed, or none would help.
func obstacle(questions []*Question) (on *Meter, least int64) {
	for _, q := range questions {
		if q.Charged || q.Exempt || q.dryRun() {
			continue
		}
		if q.Blocked {
			return nil, 0
		}
		for _, m := range q.Meters {
			switch {
			case !m.exceeded || m.DryRun:
				continue
			case m.wait == 0:
				return nil, 0
			case m.concurrent(): // a permit may be released at any moment
				least = max(least, m.opens()-q.Time.Now)
			default:
				least = max(least, m.wait, m.turn)
			}
			if on == nil || m.breadth() < on.breadth() {
				on = m
			}
		}
	}
	return on, least
}

// breadth ranks a limit by how many share it.
func (m *Meter) breadth() int {
	switch m.Per {
	case core.PerCaller:
		return 0
	case core.PerAddress:
		return 1
	case core.PerAll:
		return 3
	}
	return 2
}

// belongs reports whether the waiter needs a ticket in m while it waits for on. At
// the same breadth, it needs none in a policy that has never held it up.
func (w *Waiter) belongs(q *Question, m, on *Meter) bool {
	if m.need == 0 || !m.binds() || q.dryRun() {
		return false
	}
	_, stands := m.Line.find(w.Ticket)
	return m.breadth() < on.breadth() || m.breadth() == on.breadth() && (!q.Charged || stands)
}

func (w *Waiter) findsFull(questions []*Question, on *Meter) bool {
	for _, q := range questions {
		for _, m := range q.Meters {
			if _, stands := m.Line.find(w.Ticket); !stands && len(m.Line.Tickets) >= MaxLine && w.belongs(q, m, on) {
				return true
			}
		}
	}
	return false
}

func (w *Waiter) schedule(now int64, on *Meter, expected int64, newTicket func() core.Token) {
	ahead, _ := on.Line.find(w.Ticket)
	if w.Ticket == 0 {
		w.Ticket = newTicket()
	}
	if now >= w.Renew {
		w.Renew = min(now+expected+ticketSlack, now+ticketRenewal, w.Deadline)
	}
	w.Wake = min(now+on.wait, w.Renew)
	for _, t := range on.Line.Tickets[:ahead] {
		w.Wake = min(w.Wake, t.Until)
	}
}

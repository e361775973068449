package valkeystore

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"

	"github.com/valkey-io/valkey-go"
)

//go:embed commit.lua
var commitSource string

var commitScript = newScript(commitSource)

const (
	// maxFlights bounds the round trips under way on one lane. What comes
	// meanwhile goes together in the next.
	maxFlights = 4

	// A script call takes no more requests once it has this many cells or bytes,
	// since Valkey does nothing else while it runs.
	maxCallCells = 256
	maxCallBytes = 1 << 20
)

// A route is a way to one primary. Writes that wait for a replica have their
// own, so that limit checks never do.
type route struct {
	server  *server
	durable bool
}

type lane struct {
	queued  []*request
	flights int
}

// A flight is one round trip with many requests.
type flight struct {
	route
	requests []*request
}

func (s *scheduler) queue(r *request) {
	to := route{server: s.store.topology.primaryOf(r.slot)}
	to.durable = r.durable && s.store.replicasFor(to.server) != 0
	l := s.lanes[to]
	if l == nil {
		l = new(lane)
		s.lanes[to] = l
	}
	l.queued = append(l.queued, r)
}

func (s *scheduler) dispatch() {
	for to, l := range s.lanes {
		if len(l.queued) > 0 && l.flights < maxFlights {
			f := &flight{to, l.queued}
			l.queued, l.flights = make([]*request, 0, len(l.queued)), l.flights+1
			s.store.running.Go(func() { s.store.fly(f) })
		}
	}
}

func (f *flight) handle(s *scheduler) {
	l := s.lanes[f.route]
	if l.flights--; l.flights == 0 && len(l.queued) == 0 && f.server.retired.Load() {
		delete(s.lanes, f.route)
	}
	answers(f.requests).handle(s)
}

// answers are requests that have come back.
type answers []*request

func (a answers) handle(s *scheduler) {
	for _, r := range a {
		b := r.batch
		if b.pending--; b.pending == 0 {
			s.conclude(b)
		}
	}
}

// fly sends a flight and posts its answers. Calls that the primary turned away
// follow on their own, so that a slot on the move holds up no other.
func (s *Store) fly(f *flight) {
	ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
	defer cancel()
	groups := groupByCall(f.requests)
	scripts := make([]scriptCall, len(groups))
	for i, group := range groups {
		scripts[i] = s.commitCall(group)
	}
	s.exchange(ctx, f.server, scripts, f.durable, false)

	f.requests = make([]*request, 0, len(f.requests))
	for i, group := range groups {
		if c := &scripts[i]; turnedAway(c.err) {
			s.running.Go(func() {
				ctx, cancel := context.WithTimeout(s.ctx, s.timeout)
				defer cancel()
				s.insist(ctx, c, slices.ContainsFunc(group, func(r *request) bool { return r.durable }))
				s.readAnswer(c, group)
				s.scheduler.post(answers(group))
			})
		} else {
			s.readAnswer(c, group)
			f.requests = append(f.requests, group...)
		}
	}
	s.scheduler.post(f)
}

// groupByCall cuts requests into those that one script call can take.
func groupByCall(requests []*request) (groups [][]*request) {
	slices.SortStableFunc(requests, func(a, b *request) int { return cmp.Compare(a.slot, b.slot) })
	start, cells, size := 0, 0, 0
	for i, r := range requests {
		lead := requests[start]
		if i > start && (r.slot != lead.slot || r.alone || lead.alone || cells >= maxCallCells || size >= maxCallBytes) {
			groups, start, cells, size = append(groups, requests[start:i]), i, 0, 0
		}
		for _, it := range r.items {
			cells, size = cells+1, size+len(it.content)
		}
	}
	return append(groups, requests[start:])
}

func (s *Store) commitCall(requests []*request) scriptCall {
	cells, latest := 0, requests[0].latest
	for _, r := range requests {
		cells, latest = cells+len(r.items), min(latest, r.latest)
	}
	c := scriptCall{script: commitScript, keys: make([]string, 0, cells), args: make([]string, 4, 4+3*cells)}
	plan := make([]byte, 0, cells)
	for _, r := range requests {
		for i := range r.items {
			it := &r.items[i]
			c.keys, c.args, plan = append(c.keys, it.name), append(c.args, it.id), append(plan, it.flags)
			if it.flags&flagWrite != 0 {
				c.args = append(c.args, it.content, it.life)
			}
		}
	}
	copy(c.args, []string{s.bus.wakeChannel, s.scheduler.holder, strconv.FormatInt(latest, 10), string(plan)})
	return c
}

var errAnswer = errors.New("the commit script gave a malformed answer")

// readAnswer hands the reply of a call out to its requests.
func (s *Store) readAnswer(c *scriptCall, requests []*request) {
	err := c.err
	if err == nil {
		err = s.readReply(c.reply, requests)
	}
	for _, r := range requests {
		if r.err = unavailable(err); c.unconfirmed && r.agreed() {
			r.err = errUnconfirmed
		}
	}
}

func (s *Store) readReply(message valkey.ValkeyMessage, requests []*request) error {
	reply, err := message.ToArray()
	if err != nil || len(reply)%2 != 1 {
		return errAnswer
	}
	micros, err := reply[0].AsInt64()
	if err != nil {
		return errAnswer
	}
	s.clock.observe(micros)
	first := int64(1) // the position of the first cell of requests[0]
	for pair := range slices.Chunk(reply[1:], 2) {
		at, _ := pair[0].AsInt64()
		for len(requests) > 0 && at >= first+int64(len(requests[0].items)) {
			first, requests = first+int64(len(requests[0].items)), requests[1:]
		}
		switch {
		case len(requests) == 0 || at < first:
			return errAnswer
		case pair[1].IsInt64():
			requests[0].refusal, _ = pair[1].AsInt64()
		default:
			it := &requests[0].items[at-first]
			it.changed = true
			it.found, _ = pair[1].ToString()
		}
	}
	return nil
}

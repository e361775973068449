package valkeystore

import (
	"context"
	"slices"
)

// A call takes no more requests once it has this many cells or bytes, since
// Valkey does nothing else while it runs.
const (
	maxCallCells = 256
	maxCallBytes = 1 << 20
)

// A route is a way to one primary. Writes that wait for a replica have their
// own, so that limit checks never do.
type route struct {
	server  *server
	durable bool
}

// A lane is the traffic of a route. A flight leaves once it is as large as all
// those under way, so a quiet node hardly waits and a busy one sends few and
// large flights, which cost both ends much less for each request.
type lane struct {
	queued []*request
	flying int // requests
}

// A flight is one round trip with many requests.
type flight struct {
	route
	size     int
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
		if len(l.queued) > 0 && len(l.queued) >= l.flying {
			f := &flight{to, len(l.queued), l.queued}
			l.queued, l.flying = make([]*request, 0, f.size), l.flying+f.size
			s.store.running.Go(func() { s.store.fly(f) })
		}
	}
}

func (f *flight) handle(s *scheduler) {
	l := s.lanes[f.route]
	if l.flying -= f.size; l.flying == 0 && len(l.queued) == 0 && f.server.retired.Load() {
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
		scripts[i] = s.callFor(group)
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

// groupByCall cuts requests into those that one call can take.
func groupByCall(requests []*request) (groups [][]*request) {
	slices.SortFunc(requests, func(a, b *request) int { return a.order() - b.order() })
	start, cells, size := 0, 0, 0
	for i, r := range requests {
		lead := requests[start]
		if i > start && (r.order() != lead.order() || r.alone || lead.alone || cells >= maxCallCells || size >= maxCallBytes) {
			groups, start, cells, size = append(groups, requests[start:i]), i, 0, 0
		}
		for _, it := range r.items {
			cells, size = cells+1, size+len(it.content)
		}
	}
	return append(groups, requests[start:])
}

// order is the same for requests that can share a call.
func (r *request) order() int {
	if r.bare {
		return -1 - int(r.slot)
	}
	return int(r.slot)
}

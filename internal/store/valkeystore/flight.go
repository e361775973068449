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
// own, and so have large cells, so that limit checks wait for neither.
type route struct {
	server  *server
	durable bool
	large   bool
}

// A lane is the traffic of a route. A flight leaves once it is as large as all
// those under way, so a quiet node hardly waits and a busy one sends few and
// large flights, which cost both ends much less for each request.
type lane struct {
	queued []*request
	flying int // requests
}

// A flight is one round trip with many requests. Only its calls leave the
// scheduler's goroutine.
type flight struct {
	route
	size   int
	groups [][]*request
	calls  []scriptCall // one for each group
}

func (s *scheduler) queue(r *request) {
	to := route{server: s.store.topology.primaryOf(r.slot), large: s.large.among(r.items)}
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
		if len(l.queued) == 0 || len(l.queued) < l.flying {
			continue
		}
		f := &flight{route: to, size: len(l.queued), groups: groupByCall(l.queued)}
		f.calls = make([]scriptCall, len(f.groups))
		for i, group := range f.groups {
			f.calls[i] = s.store.callFor(group)
			f.calls[i].apart = to.large
		}
		var entering []attempt
		for _, r := range l.queued {
			entering = append(entering, r.entering...)
		}
		l.queued, l.flying = make([]*request, 0, f.size), l.flying+f.size
		s.await(f, func(ctx context.Context) { s.store.exchangeEntering(ctx, to, f.calls, entering) })
	}
}

// await does work on another goroutine, and then posts an event.
func (s *scheduler) await(done event, work func(context.Context)) {
	s.store.running.Go(func() {
		ctx, cancel := context.WithTimeout(s.store.ctx, s.store.timeout)
		defer cancel()
		work(ctx)
		s.post(done)
	})
}

// handle takes the answers. Calls that the primary turned away follow on their
// own, so that a slot on the move holds up no other.
func (f *flight) handle(s *scheduler) {
	l := s.lanes[f.route]
	if l.flying -= f.size; l.flying == 0 && len(l.queued) == 0 && f.server.retired.Load() {
		delete(s.lanes, f.route)
	}
	for i, group := range f.groups {
		c := &f.calls[i]
		if !turnedAway(c.err) {
			s.answer(c, group)
			continue
		}
		durable := slices.ContainsFunc(group, func(r *request) bool { return r.durable })
		s.await(eventFunc(func(s *scheduler) { s.answer(c, group) }), func(ctx context.Context) { s.store.insist(ctx, c, durable) })
	}
}

// answer takes the outcome of the call that carried requests.
func (s *scheduler) answer(c *scriptCall, requests []*request) {
	s.store.readAnswer(c, requests)
	s.time = s.store.clock.read() // which the answer may have moved on
	for _, r := range requests {
		b := r.batch
		if b.pending--; b.pending == 0 {
			s.conclude(b)
		}
	}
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

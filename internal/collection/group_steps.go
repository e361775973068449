package collection

import "github.com/penstock-gateway/penstock/internal/codec"

// Roughly what the parts of a group take, beside their names.
const (
	groupOverhead    = 480
	consumerOverhead = 224
	heldOverhead     = 96
	pendingOverhead  = 80
)

func (e Effect) name(name string) Effect { return codec.AppendBytes(e, name) }

// PutGroup creates a group or moves it, so that it has yet to deliver exactly
// the entries after an ID.
func PutGroup(e Effect, group string, after ID, reads int64) Effect {
	return e.step(stepPutGroup).name(group).id(after).int(reads)
}

// DeleteGroup removes a group.
func DeleteGroup(e Effect, group string) Effect { return e.step(stepDeleteGroup).name(group) }

// Advance marks the entry with an ID as delivered to a group, and with it every
// undelayed entry before it.
func Advance(e Effect, group string, id ID, reads int64) Effect {
	return e.step(stepAdvance).name(group).id(id).int(reads)
}

// PutConsumer creates a consumer or sets its times.
func PutConsumer(e Effect, group, consumer string, seen, active int64) Effect {
	return e.step(stepPutConsumer).name(group).name(consumer).int(seen).int(active)
}

// DeleteConsumer removes a consumer and forgets what is pending with it.
func DeleteConsumer(e Effect, group, consumer string) Effect {
	return e.step(stepDeleteConsumer).name(group).name(consumer)
}

// PutPending makes an entry pending with a consumer, taking it from any other.
func PutPending(e Effect, group, consumer string, id ID, deliveredAt, deliveries int64) Effect {
	return e.step(stepPutPending).name(group).name(consumer).id(id).int(deliveredAt).int(deliveries)
}

// DeletePending acknowledges an entry, if it is pending.
func DeletePending(e Effect, group string, id ID) Effect {
	return e.step(stepDeletePending).name(group).id(id)
}

func (s *Stream) applyToGroup(step byte, r *codec.Reader) bool {
	name := string(r.Bytes())
	if step == stepPutGroup {
		after, reads := readID(r), r.Int()
		if r.Err() == nil {
			s.putGroup(name).moveTo(after, reads)
		}
		return r.Err() == nil
	}
	g := s.Group(name)
	if g == nil || r.Err() != nil {
		return false
	}
	switch step {
	case stepDeleteGroup:
		s.deleteGroup(g)
	case stepAdvance:
		id, reads := readID(r), r.Int()
		if r.Err() != nil {
			return false
		}
		g.advance(id, reads)
	case stepHold:
		entry, ok := s.delayed.Get(Entry{ID: readID(r)})
		if r.Err() != nil || !ok {
			return false
		}
		g.hold(entry)
	case stepDeletePending:
		id := readID(r)
		if r.Err() != nil {
			return false
		}
		g.deletePending(id)
	default:
		return g.applyToConsumer(step, r)
	}
	return true
}

func (g *Group) applyToConsumer(step byte, r *codec.Reader) bool {
	name := string(r.Bytes())
	c := g.Consumer(name)
	switch {
	case step == stepPutConsumer:
		seen, active := r.Int(), r.Int()
		if r.Err() != nil {
			return false
		}
		if c == nil {
			c = g.addConsumer(name)
		}
		c.Seen, c.Active = seen, active
	case c == nil || r.Err() != nil:
		return false
	case step == stepDeleteConsumer:
		g.deleteConsumer(c)
	case step == stepPutPending:
		p := &Pending{ID: readID(r), Owner: c, DeliveredAt: r.Int(), Deliveries: r.Int()}
		if r.Err() != nil {
			return false
		}
		g.putPending(p)
	default:
		return false
	}
	return true
}

func (s *Stream) putGroup(name string) *Group {
	if g := s.Group(name); g != nil {
		return g
	}
	g := &Group{
		Name:      name,
		stream:    s,
		held:      newTree(dueLess),
		pending:   newTree(pendingLess),
		consumers: newTree(func(a, b *Consumer) bool { return a.Name < b.Name }),
	}
	s.groups.Set(g)
	s.size += int64(groupOverhead + len(name))
	return g
}

func (s *Stream) deleteGroup(g *Group) {
	for _, c := range g.consumers.Items() {
		g.deleteConsumer(c)
	}
	s.groups.Delete(g)
	s.size -= int64(groupOverhead + len(g.Name) + heldOverhead*g.held.Len())
}

func (g *Group) moveTo(after ID, reads int64) {
	g.Delivered, g.Reads = after, reads
	g.stream.size -= int64(heldOverhead * g.held.Len())
	g.held.Clear()
	for entry := range ascend(g.stream.delayed, Entry{ID: after}) {
		if entry.ID != after {
			g.hold(entry)
		}
	}
}

func (g *Group) advance(id ID, reads int64) {
	if entry, ok := g.stream.delayed.Get(Entry{ID: id}); ok {
		g.release(entry)
	}
	if g.Reads = reads; g.Delivered.Less(id) {
		g.Delivered = id
	}
}

func (g *Group) hold(entry Entry) {
	if _, had := g.held.Set(entry); !had {
		g.stream.size += heldOverhead
	}
}

func (g *Group) release(entry Entry) {
	if _, had := g.held.Delete(entry); had {
		g.stream.size -= heldOverhead
	}
}

func (g *Group) addConsumer(name string) *Consumer {
	c := &Consumer{Name: name, pending: newTree(pendingLess)}
	g.consumers.Set(c)
	g.stream.size += int64(consumerOverhead + len(name))
	return c
}

func (g *Group) deleteConsumer(c *Consumer) {
	for p := range all(c.pending) {
		g.pending.Delete(p)
	}
	g.consumers.Delete(c)
	g.stream.size -= int64(consumerOverhead + len(c.Name) + pendingOverhead*c.pending.Len())
}

func (g *Group) putPending(p *Pending) {
	if old, had := g.pending.Set(p); had {
		old.Owner.pending.Delete(old)
	} else {
		g.stream.size += pendingOverhead
	}
	p.Owner.pending.Set(p)
}

func (g *Group) deletePending(id ID) {
	if p, had := g.pending.Delete(&Pending{ID: id}); had {
		p.Owner.pending.Delete(p)
		g.stream.size -= pendingOverhead
	}
}

func (g *Group) save(out *saver) {
	out.keep(PutGroup(out.buf, g.Name, g.Delivered, g.Reads))
	for entry := range all(g.held) {
		// PutGroup has brought back all but those that were overtaken.
		if !g.Delivered.Less(entry.ID) {
			out.keep(out.buf.step(stepHold).name(g.Name).id(entry.ID))
		}
	}
	for c := range g.Consumers() {
		out.keep(PutConsumer(out.buf, g.Name, c.Name, c.Seen, c.Active))
		for p := range all(c.pending) {
			out.keep(PutPending(out.buf, g.Name, c.Name, p.ID, p.DeliveredAt, p.Deliveries))
		}
	}
}

package collection

import "github.com/penstock-gateway/penstock/internal/base/codec"

// Roughly what the parts of a group take, beside their names.
const (
	groupOverhead    = 480
	consumerOverhead = 224
	heldOverhead     = 96
	pendingOverhead  = 80
)

// PutGroup creates a group or moves it, so that it has yet to deliver exactly
// the entries after an ID.
func PutGroup(e Effect, group string, after ID, reads int64) Effect {
	return e.step(stepPutGroup).name(group).id(after).int(reads)
}

// UseGroup names the group that the later steps of this effect change.
func UseGroup(e Effect, group string) Effect { return e.step(stepUseGroup).name(group) }

// DeleteGroup removes the group.
func DeleteGroup(e Effect) Effect { return e.step(stepDeleteGroup) }

// Advance marks the entry with an ID as delivered to the group, and with it
// every undelayed entry before it.
func Advance(e Effect, id ID) Effect { return e.step(stepAdvance).id(id) }

// PutReads sets the group's count of entries read.
func PutReads(e Effect, reads int64) Effect { return e.step(stepPutReads).int(reads) }

// DeletePending acknowledges an entry, if it is pending in the group.
func DeletePending(e Effect, id ID) Effect { return e.step(stepDeletePending).id(id) }

// PutConsumer creates a consumer in the group or sets its times, and makes it
// the consumer of the later steps of this effect.
func PutConsumer(e Effect, consumer string, seen, active int64) Effect {
	return e.step(stepPutConsumer).name(consumer).int(seen).int(active)
}

// DeleteConsumer removes the consumer and forgets what is pending with it.
func DeleteConsumer(e Effect) Effect { return e.step(stepDeleteConsumer) }

// PutPending makes an entry pending with the consumer, taking it from any other.
func PutPending(e Effect, id ID, deliveredAt, deliveries int64) Effect {
	return e.step(stepPutPending).id(id).int(deliveredAt).int(deliveries)
}

// A scope is what the earlier steps of an effect have named, so that a batch of
// deliveries spells out each name once.
type scope struct {
	group    *Group
	consumer *Consumer
}

func (s *Stream) applyToGroup(step byte, r *codec.Reader, in *scope) bool {
	switch {
	case step == stepPutGroup:
		name, after, reads := r.Bytes(), readID(r), r.Int()
		if r.Err() != nil {
			return false
		}
		s.putGroup(string(name)).moveTo(after, reads)
	case step == stepUseGroup:
		*in = scope{group: s.Group(string(r.Bytes()))}
		return r.Err() == nil && in.group != nil
	case in.group == nil:
		return false
	case step == stepDeleteGroup:
		s.deleteGroup(in.group)
		*in = scope{}
	case step == stepPutConsumer, step == stepDeleteConsumer, step == stepPutPending:
		return in.applyToConsumer(step, r)
	default:
		return in.group.apply(step, r)
	}
	return true
}

func (g *Group) apply(step byte, r *codec.Reader) bool {
	if step == stepPutReads {
		reads := r.Int()
		if r.Err() == nil {
			g.Reads = reads
		}
		return r.Err() == nil
	}
	switch id := readID(r); {
	case r.Err() != nil:
		return false
	case step == stepAdvance:
		g.advance(id)
	case step == stepDeletePending:
		g.deletePending(id)
	case step == stepHold:
		entry, ok := g.stream.delayed.Get(Entry{ID: id})
		if ok {
			g.hold(entry)
		}
		return ok
	default:
		return false
	}
	return true
}

func (in *scope) applyToConsumer(step byte, r *codec.Reader) bool {
	switch {
	case step == stepPutConsumer:
		name, seen, active := r.Bytes(), r.Int(), r.Int()
		if r.Err() != nil {
			return false
		}
		in.consumer = in.group.putConsumer(string(name))
		in.consumer.Seen, in.consumer.Active = seen, active
	case in.consumer == nil:
		return false
	case step == stepDeleteConsumer:
		in.group.deleteConsumer(in.consumer)
		in.consumer = nil
	default:
		p := &Pending{ID: readID(r), Owner: in.consumer, DeliveredAt: r.Int(), Deliveries: r.Int()}
		if r.Err() != nil {
			return false
		}
		in.group.putPending(p)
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

func (g *Group) advance(id ID) {
	if entry, ok := g.stream.delayed.Get(Entry{ID: id}); ok {
		g.release(entry)
	}
	if g.Delivered.Less(id) {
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

func (g *Group) putConsumer(name string) *Consumer {
	if c := g.Consumer(name); c != nil {
		return c
	}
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
	group := UseGroup(nil, g.Name)
	out.within(group)
	for entry := range all(g.held) {
		// PutGroup has brought back all but those that were overtaken.
		if !g.Delivered.Less(entry.ID) {
			out.keep(out.buf.step(stepHold).id(entry.ID))
		}
	}
	for c := range g.Consumers() {
		out.within(PutConsumer(group, c.Name, c.Seen, c.Active))
		for p := range all(c.pending) {
			out.keep(PutPending(out.buf, p.ID, p.DeliveredAt, p.Deliveries))
		}
	}
}

package collection

import (
	"iter"
	"sort"

	"github.com/tidwall/btree"
)

// UnknownReads is the Reads of a group that has not worked it out yet.
const UnknownReads = -1

// A Group shares a stream's entries among its consumers. It has yet to deliver
// the undelayed entries after Delivered, and the delayed ones that it holds.
// Like all of a collection, its fields are for reading only.
type Group struct {
	Name      string
	Delivered ID    // the greatest ID delivered or skipped
	Reads     int64 // how many entries that makes, or UnknownReads

	stream    *Stream
	held      *btree.BTreeG[Entry]     // by due time
	pending   *btree.BTreeG[*Pending]  // by ID
	consumers *btree.BTreeG[*Consumer] // by name
}

// A Consumer is one reader in a group.
type Consumer struct {
	Name   string
	Seen   int64 // when it last asked for entries
	Active int64 // when it last got any, or zero

	pending *btree.BTreeG[*Pending]
}

// Pending is an entry that has been delivered and not acknowledged.
type Pending struct {
	ID          ID
	Owner       *Consumer
	DeliveredAt int64
	Deliveries  int64
}

func pendingLess(a, b *Pending) bool { return a.ID.Less(b.ID) }

func dueLess(a, b Entry) bool { return a.Due < b.Due || a.Due == b.Due && a.ID.Less(b.ID) }

// Group returns the group with a name, or nil.
func (s *Stream) Group(name string) *Group {
	if s == nil {
		return nil
	}
	g, _ := s.groups.Get(&Group{Name: name})
	return g
}

// Groups yields the groups in order of name.
func (s *Stream) Groups() iter.Seq[*Group] { return all(s.groups) }

// GroupCount returns the number of groups.
func (s *Stream) GroupCount() int { return s.groups.Len() }

// Stream returns the stream that the group reads.
func (g *Group) Stream() *Stream { return g.stream }

// Consumer returns the consumer with a name, or nil.
func (g *Group) Consumer(name string) *Consumer {
	c, _ := g.consumers.Get(&Consumer{Name: name})
	return c
}

// Consumers yields the consumers in order of name.
func (g *Group) Consumers() iter.Seq[*Consumer] { return all(g.consumers) }

// ConsumerCount returns the number of consumers.
func (g *Group) ConsumerCount() int { return g.consumers.Len() }

// Ready yields the entries that may be delivered at now. Undelayed ones come in
// order of ID and delayed ones in order of due time; between the next of each
// sort the lower ID goes first. So no undelayed entry is ever left behind
// Delivered.
func (g *Group) Ready(now int64) iter.Seq[Entry] {
	prompt := func(yield func(Entry) bool) {
		if next, ok := g.Delivered.Next(); ok {
			g.stream.prompt.Ascend(Entry{ID: next}, yield)
		}
	}
	if due, ok := g.NextDue(); !ok || due > now {
		return prompt
	}
	first, _ := g.held.Min()
	next := stepper(g.held, first, false)
	due := func() (Entry, bool) {
		entry, ok := next()
		return entry, ok && entry.Due <= now
	}
	return merge(prompt, due, entryLess)
}

// NextDue returns the earliest due time among the entries that the group holds.
func (g *Group) NextDue() (int64, bool) {
	entry, ok := g.held.Min()
	return entry.Due, ok
}

// Lag returns how many entries the group has yet to deliver, due or not.
func (g *Group) Lag() int {
	prompt := g.stream.prompt
	behind := sort.Search(prompt.Len(), func(i int) bool {
		entry, _ := prompt.GetAt(i)
		return g.Delivered.Less(entry.ID)
	})
	return prompt.Len() - behind + g.held.Len()
}

// Pending returns the pending entry with an ID, or nil.
func (g *Group) Pending(id ID) *Pending {
	p, _ := g.pending.Get(&Pending{ID: id})
	return p
}

// PendingFrom yields the group's pending entries from an ID on.
func (g *Group) PendingFrom(id ID) iter.Seq[*Pending] { return ascend(g.pending, &Pending{ID: id}) }

// PendingCount returns the number of pending entries.
func (g *Group) PendingCount() int { return g.pending.Len() }

// PendingBounds returns the lowest and highest pending ID of a group that has any.
func (g *Group) PendingBounds() (first, last ID) {
	low, _ := g.pending.Min()
	high, _ := g.pending.Max()
	return low.ID, high.ID
}

// PendingFrom yields the consumer's pending entries from an ID on.
func (c *Consumer) PendingFrom(id ID) iter.Seq[*Pending] { return ascend(c.pending, &Pending{ID: id}) }

// PendingCount returns the number of entries that are pending with the consumer.
func (c *Consumer) PendingCount() int { return c.pending.Len() }

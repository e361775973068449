package streams

import (
	"iter"
	"math"

	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// seenStep is how stale a consumer's Seen time may be before a call that finds
// nothing renews it. Renewing is a write, which costs a sync and wakes the other
// consumers, who would then renew theirs.
const seenStep = 1000

// idSize is what an entry adds to a batch beside its fields.
const idSize = 16

// A Group is a consumer group inside one transaction.
type Group struct {
	*collection.Group

	tx  collection.Tx
	key []byte
}

// A Delivery is an entry as a consumer gets it.
type Delivery struct {
	collection.Entry

	// Deliveries counts this one too.
	Deliveries int64
}

func (d Delivery) size() int { return idSize + len(d.Fields) }

func reached(size, limit int) bool { return limit > 0 && size >= limit }

// CreateGroup adds a group that is to deliver the entries after an ID, creating
// the stream if need be. Reads may be [collection.UnknownReads].
func CreateGroup(tx collection.Tx, key []byte, name string, after collection.ID, reads int64) error {
	s, err := collection.Load[*collection.Stream](tx, key)
	if err != nil {
		return err
	}
	if s.Group(name) != nil {
		return ErrGroupExists
	}
	_, err = collection.Grow(tx, key, s, collection.PutGroup(tx.Scratch(), name, after, reads))
	return err
}

// OpenGroup returns a group of the stream under key, [ErrNoStream] or [ErrNoGroup].
func OpenGroup(tx collection.Tx, key []byte, name string) (Group, error) {
	s, err := Open(tx, key)
	if err != nil {
		return Group{}, err
	}
	g := s.Group(name)
	if g == nil {
		return Group{}, ErrNoGroup
	}
	return Group{g, tx, key}, nil
}

func (g Group) begin() collection.Effect { return collection.UseGroup(g.tx.Scratch(), g.Name) }

// commit asks for no memory, although pending entries take some: a full store
// must still let its queues be worked off.
func (g Group) commit(effect collection.Effect) error {
	_, err := collection.Shrink(g.tx, g.key, g.Stream(), effect)
	return err
}

// beginAs starts an effect that records a call by a consumer.
func (g Group) beginAs(consumer string, served bool) collection.Effect {
	var active int64
	if served {
		active = g.tx.Now()
	} else if c := g.Consumer(consumer); c != nil {
		active = c.Active
	}
	return collection.PutConsumer(g.begin(), consumer, g.tx.Now(), active)
}

// touch records a call that changed nothing else.
func (g Group) touch(consumer string) error {
	if c := g.Consumer(consumer); c != nil && g.tx.Now()-c.Seen < seenStep {
		return nil
	}
	return g.commit(g.beginAs(consumer, false))
}

// Move makes the group deliver the entries after an ID, and no others.
func (g Group) Move(after collection.ID, reads int64) error {
	return g.commit(collection.PutGroup(g.tx.Scratch(), g.Name, after, reads))
}

// Destroy removes the group.
func (g Group) Destroy() error { return g.commit(collection.DeleteGroup(g.begin())) }

// AddConsumer reports whether it had to create the consumer.
func (g Group) AddConsumer(name string) (bool, error) {
	if g.Consumer(name) != nil {
		return false, nil
	}
	_, err := collection.Grow(g.tx, g.key, g.Stream(), g.beginAs(name, false))
	return err == nil, err
}

// RemoveConsumer returns how many pending entries went with the consumer.
func (g Group) RemoveConsumer(name string) (int, error) {
	c := g.Consumer(name)
	if c == nil {
		return 0, nil
	}
	return c.PendingCount(), g.commit(collection.DeleteConsumer(g.beginAs(name, false)))
}

// A Reading says who asks for entries and how many it takes.
type Reading struct {
	Consumer string
	Count    int  // zero means no limit
	Bytes    int  // a batch ends once it is about this large; zero means no limit
	NoAck    bool // new entries count as acknowledged at once
}

// take collects entries up to the reading's limits.
func (r Reading) take(entries iter.Seq[Delivery]) (taken []Delivery) {
	size := 0
	for d := range entries {
		taken = append(taken, d)
		if size += d.size(); len(taken) == r.Count || reached(size, r.Bytes) {
			break
		}
	}
	return taken
}

// Read delivers entries that are due and new to the group. If there are none,
// the caller may park on the key until [Group.Wake].
func (g Group) Read(r Reading) ([]Delivery, error) {
	now := g.tx.Now()
	batch := r.take(func(yield func(Delivery) bool) {
		for entry := range g.Ready(now) {
			if !yield(Delivery{entry, 1}) {
				return
			}
		}
	})
	if len(batch) == 0 {
		return nil, g.touch(r.Consumer)
	}

	effect := g.beginAs(r.Consumer, true)
	for i, d := range batch {
		// The next undelayed entry's step will cover this one's.
		if covered := d.Due == 0 && i+1 < len(batch) && batch[i+1].Due == 0; !covered {
			effect = collection.Advance(effect, d.ID)
		}
		if !r.NoAck {
			effect = collection.PutPending(effect, d.ID, now, 1)
		}
	}
	reads := g.Reads
	if reads == collection.UnknownReads {
		reads = g.Stream().History().Added - int64(g.Lag())
	}
	return batch, g.commit(collection.PutReads(effect, reads+int64(len(batch))))
}

// Wake returns when a delayed entry next falls due, or the end of time.
func (g Group) Wake() int64 {
	if due, ok := g.NextDue(); ok {
		return due
	}
	return math.MaxInt64
}

// Reread delivers again the consumer's own pending entries after an ID. One
// that has been deleted comes without fields.
func (g Group) Reread(r Reading, after collection.ID) ([]Delivery, error) {
	c := g.Consumer(r.Consumer)
	from, ok := after.Next()
	if c == nil || !ok {
		return nil, g.touch(r.Consumer)
	}
	batch := r.take(func(yield func(Delivery) bool) {
		for p := range c.PendingFrom(from) {
			if entry, _ := g.Stream().Entry(p.ID); !yield(Delivery{entry, oneMore(p.Deliveries)}) {
				return
			}
		}
	})
	if len(batch) == 0 {
		return nil, g.touch(r.Consumer)
	}
	effect := g.beginAs(r.Consumer, false)
	for _, d := range batch {
		if d.Fields != nil {
			effect = collection.PutPending(effect, d.ID, g.tx.Now(), d.Deliveries)
		}
	}
	return batch, g.commit(effect)
}

// oneMore counts a delivery. A claim may have set the count to anything.
func oneMore(deliveries int64) int64 { return min(deliveries, math.MaxInt64-1) + 1 }

// Ack ends the pending state of entries and returns how many had it.
func (g Group) Ack(ids ...collection.ID) (int, error) {
	before, effect := g.PendingCount(), g.begin()
	empty := len(effect)
	for _, id := range ids {
		if g.Pending(id) != nil {
			effect = collection.DeletePending(effect, id)
		}
	}
	if len(effect) == empty {
		return 0, nil
	}
	err := g.commit(effect)
	return before - g.PendingCount(), err
}

// A Filter picks pending entries.
type Filter struct {
	First, Last collection.ID
	MinIdle     int64
	Consumer    *string // nil means any
}

// Unacknowledged yields the pending entries that pass a filter, in order of ID.
func (g Group) Unacknowledged(f Filter) iter.Seq[*collection.Pending] {
	return func(yield func(*collection.Pending) bool) {
		from := g.PendingFrom
		if f.Consumer != nil {
			c := g.Consumer(*f.Consumer)
			if c == nil {
				return
			}
			from = c.PendingFrom
		}
		for p := range from(f.First) {
			if f.Last.Less(p.ID) || g.Idle(p) >= f.MinIdle && !yield(p) {
				return
			}
		}
	}
}

// Idle returns how long ago a pending entry was last delivered.
func (g Group) Idle(p *collection.Pending) int64 { return max(g.tx.Now()-p.DeliveredAt, 0) }

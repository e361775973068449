package streams

import "github.com/penstock-gateway/penstock/internal/store/collection"

// lookAhead is how many pending entries AutoClaim examines for each one asked for.
const lookAhead = 10

// A Claim takes pending entries over from whoever has them. A slow consumer can
// claim its own, Uncounted, to keep others from taking them.
type Claim struct {
	Consumer  string
	MinIdle   int64 // entries delivered more lately than this are left alone
	Uncounted bool  // the claim is not a delivery
	Bytes     int   // as in [Reading]

	// The rest is for [Group.Claim] alone.

	Idle       int64         // how long ago the entries count as delivered
	Deliveries *int64        // replaces their count
	Force      bool          // entries that are not pending become so
	Advance    collection.ID // the group skips the undelayed entries up to here
}

// Claimed is the outcome of a claim.
type Claimed struct {
	Entries []Delivery

	// Gone were pending but no longer in the stream, and have been forgotten.
	Gone []collection.ID

	// Next is where AutoClaim should go on, or zero if it reached the end.
	Next collection.ID

	size int
}

func (c *Claimed) add(d Delivery) {
	c.Entries = append(c.Entries, d)
	c.size += d.size()
}

func (c *Claim) count(deliveries int64) int64 {
	switch {
	case c.Deliveries != nil:
		return *c.Deliveries
	case c.Uncounted:
		return deliveries
	}
	return oneMore(deliveries)
}

// Claim takes the entries with the given IDs.
func (g Group) Claim(c Claim, ids ...collection.ID) (Claimed, error) {
	var out Claimed
	taken := make(map[collection.ID]*collection.Pending) // an ID may be given twice
	for _, id := range ids {
		p, again := taken[id]
		if !again {
			p = g.Pending(id)
		}
		entry, exists := g.Stream().Entry(id)
		switch {
		case !exists && p != nil:
			out.Gone, taken[id] = append(out.Gone, id), nil
			continue
		case exists && p == nil && c.Force:
			p = &collection.Pending{Deliveries: 1}
		case p == nil || g.Idle(p) < c.MinIdle:
			continue
		}
		taken[id] = &collection.Pending{DeliveredAt: g.tx.Now() - c.Idle, Deliveries: c.count(p.Deliveries)}
		if out.add(Delivery{entry, taken[id].Deliveries}); reached(out.size, c.Bytes) {
			break
		}
	}
	return out, g.settle(&c, &out)
}

// AutoClaim takes up to count idle entries, starting the search at an ID.
func (g Group) AutoClaim(c Claim, from collection.ID, count int) (Claimed, error) {
	var out Claimed
	examined := 0
	for p := range g.PendingFrom(from) {
		if len(out.Entries)+len(out.Gone) == count || examined/lookAhead == count || reached(out.size, c.Bytes) {
			out.Next = p.ID
			break
		}
		examined++
		if entry, exists := g.Stream().Entry(p.ID); !exists {
			out.Gone = append(out.Gone, p.ID)
		} else if g.Idle(p) >= c.MinIdle {
			out.add(Delivery{entry, c.count(p.Deliveries)})
		}
	}
	return out, g.settle(&c, &out)
}

func (g Group) settle(c *Claim, out *Claimed) error {
	advance := g.Delivered.Less(c.Advance)
	if len(out.Entries) == 0 && len(out.Gone) == 0 && !advance {
		return g.touch(c.Consumer)
	}
	effect := g.beginAs(c.Consumer, len(out.Entries) > 0)
	if advance {
		effect = collection.Advance(effect, c.Advance)
	}
	for _, id := range out.Gone {
		effect = collection.DeletePending(effect, id)
	}
	for _, d := range out.Entries {
		effect = collection.PutPending(effect, d.ID, g.tx.Now()-c.Idle, d.Deliveries)
	}
	return g.commit(effect)
}

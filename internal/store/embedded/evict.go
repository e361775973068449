package embedded

import (
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

func (m *meter) overfull() bool {
	limit := m.limit.Load()
	return limit != 0 && m.total() > limit && m.bytes[share.Cache].Load() > 0
}

// makeRoom follows a write that took memory. It needs no lock to be held.
func (n *Namespace) makeRoom() {
	k := n.keyspace
	if n.usage.overfull() {
		k.evict(&n.usage, n)
	}
	if k.usage.overfull() {
		k.evict(&k.usage, nil)
	}
}

// evict removes cache entries, of only one namespace or of all, until m is
// within its limit. It takes one from each shard in turn.
func (k *Keyspace) evict(m *meter, only *Namespace) {
	op := backend.OpFunc(func(tx backend.Tx) error {
		tx.(*Tx).evictOne()
		return nil
	})
	for m.overfull() {
		for _, n := range k.spaces() {
			if n.usage.bytes[share.Cache].Load() == 0 || only != nil && n != only {
				continue
			}
			if _, err := n.updateShards(0, 1<<(n.usage.hand.Add(1)%shardCount), op); err != nil {
				return
			}
		}
	}
}

// evictSteps bounds how many entries one eviction looks at in a table.
const evictSteps = 4 * pageSize

// evictOne gives each entry a second chance: it spares one that was read since
// the hand last came by.
func (tx *Tx) evictOne() {
	for s := range tx.space.each(tx.locked) {
		for _, t := range s.tables {
			if t == nil || t.cached == 0 {
				continue
			}
			for range min(t.count, evictSteps) {
				t.hand = (t.hand + 1) % t.count
				e := t.at(t.hand)
				if e.kind == backend.Cached && (e.flags&used == 0 || !tx.live(e)) {
					if out := tx.journal(backend.Lazy); out != nil {
						out.delete(tx.space, t.db, e.key())
					}
					t.remove(t.hand)
					tx.space.keyspace.evicted.Add(1)
					break
				}
				e.flags &^= used
			}
		}
	}
}

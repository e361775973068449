package keyspace

import (
	"fmt"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/backend"
)

// usage is a number of keys and their bytes, by what happens to them when memory
// runs out.
type usage struct {
	keys     int64
	counters int64 // have a share of their own
	cache    int64 // is evicted, and may use whatever is free
	kept     int64 // everything else
}

func (u usage) plus(times int64, v usage) usage {
	return usage{u.keys + times*v.keys, u.counters + times*v.counters, u.cache + times*v.cache, u.kept + times*v.kept}
}

// counterShare is the part of the memory that is set aside for counters: one in
// this many bytes.
const counterShare = 4

// A meter is a usage that many shards add to.
type meter struct{ keys, counters, cache, kept atomic.Int64 }

func (m *meter) add(u usage) {
	if u.keys != 0 {
		m.keys.Add(u.keys)
	}
	if u.counters != 0 {
		m.counters.Add(u.counters)
	}
	if u.cache != 0 {
		m.cache.Add(u.cache)
	}
	if u.kept != 0 {
		m.kept.Add(u.kept)
	}
}

func (m *meter) total() int64 { return m.counters.Load() + m.cache.Load() + m.kept.Load() }

func (t *table) usageOf(pos int) usage {
	switch e := t.at(pos); {
	case e.kind == backend.Counter:
		return usage{keys: 1, counters: e.footprint()}
	case e.kind == backend.Cached:
		return usage{keys: 1, cache: e.footprint()}
	case e.kind.IsCollection():
		return usage{keys: 1, kept: 2*e.footprint() + t.object(pos).Size()} // the map of objects has the key too
	default:
		return usage{keys: 1, kept: e.footprint()}
	}
}

func (t *table) account(before, after usage) {
	if before == after {
		return
	}
	change := after.plus(-1, before)
	t.usage = t.usage.plus(1, change)
	t.space.account(change)
}

func (n *Namespace) account(change usage) {
	n.usage.add(change)
	n.keyspace.usage.add(change)
}

var (
	errMemoryFull   = fmt.Errorf("%w: the memory limit is reached", core.ErrFull)
	errCountersFull = fmt.Errorf("%w: counters have used their share of the memory limit", core.ErrFull)
)

// Admit implements [backend.Tx].
func (tx *Tx) Admit(key []byte, kind backend.Kind, d backend.Durability) error {
	k := tx.space.keyspace
	if err := k.admitToDisk(d); err != nil {
		return err
	}
	if k.maxMemory == 0 || kind == backend.None || tx.space.name == backend.SystemNamespace {
		return nil
	}
	share := k.maxMemory / counterShare
	full, refusal := k.usage.kept.Load() >= k.maxMemory-share, errMemoryFull
	if kind == backend.Counter {
		full, refusal = k.usage.counters.Load() >= share, errCountersFull
	}
	if !full {
		return nil
	}
	switch kind {
	case backend.Counter, backend.Record, backend.Lease, backend.Semaphore:
		// What was admitted once may run its course.
		if tx.Get(key).Kind == kind {
			return nil
		}
	}
	return refusal
}

func (k *Keyspace) admitToDisk(d backend.Durability) error {
	if k.journal == nil || d == backend.Coalesced {
		return nil
	}
	err := k.journal.Err()
	if err != nil && d == backend.Lazy && k.journal.Appended()-k.journal.Synced() < maxBacklog {
		return nil
	}
	return err
}

func (k *Keyspace) overfull() bool {
	return k.maxMemory != 0 && k.usage.total() > k.maxMemory && k.usage.cache.Load() > 0
}

// evict removes cache entries until the memory is within its limit. It takes
// one from each shard in turn.
func (k *Keyspace) evict() {
	op := backend.OpFunc(func(tx backend.Tx) error {
		tx.(*Tx).evictOne()
		return nil
	})
	for k.overfull() {
		shard := shardSet(1) << (k.evictNext.Add(1) % shardCount)
		for _, n := range k.spaces() {
			if n.usage.cache.Load() == 0 {
				continue
			}
			if _, err := n.updateShards(0, shard, op); err != nil {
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

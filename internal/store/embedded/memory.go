package embedded

import (
	"sync/atomic"

	"github.com/penstock-gateway/penstock/internal/store/backend"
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

// A meter is a usage that many shards add to, and its limit.
type meter struct {
	keys, counters, cache, kept atomic.Int64

	hand atomic.Uint32 // the shard that a namespace last evicted from

	_     [64]byte     // every write reads the limit, which seldom changes
	limit atomic.Int64 // zero means none
}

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

// SetCaps limits the memory of the named namespaces, and of no others. Within
// its cap a namespace follows the rules of the whole keyspace.
func (k *Keyspace) SetCaps(bytes map[string]int64) {
	for name := range bytes {
		k.Space(name)
	}
	for _, n := range k.spaces() {
		n.usage.limit.Store(bytes[n.name])
		n.makeRoom()
	}
}

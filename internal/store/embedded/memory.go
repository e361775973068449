package embedded

import (
	"sync/atomic"

	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// Memory is counted by pool, and in two more ways.
const (
	stampBytes  = share.Pools + iota // the stamps of tags, which bound themselves
	recentBytes                      // completed records that are on their way to disk
	tallies
)

// usage is a number of keys and their bytes.
type usage struct {
	keys  int64
	bytes [tallies]int64
}

func (u usage) plus(times int64, v usage) usage {
	u.keys += times * v.keys
	for i, n := range &v.bytes {
		u.bytes[i] += times * n
	}
	return u
}

// A meter is a usage that many shards add to, and its limit.
type meter struct {
	keys  atomic.Int64
	bytes [tallies]atomic.Int64

	hand atomic.Uint32 // the shard that a namespace last evicted from

	_     [64]byte     // every write reads the limit, which seldom changes
	limit atomic.Int64 // zero means none
}

func (m *meter) add(u usage) {
	if u.keys != 0 {
		m.keys.Add(u.keys)
	}
	for i, n := range &u.bytes {
		if n != 0 {
			m.bytes[i].Add(n)
		}
	}
}

func (m *meter) total() (bytes int64) {
	for i := range m.bytes {
		bytes += m.bytes[i].Load()
	}
	return bytes
}

// kept returns the bytes that neither eviction nor the disk will take away.
func (m *meter) kept() int64 {
	return m.total() - m.bytes[share.Cache].Load() - m.bytes[recentBytes].Load()
}

// reserves are the percent of the limit that no other pool may take. Counters
// have theirs and no more; the others also draw on what nobody has reserved.
var reserves = [...]int64{
	share.Records: 12, share.Revocations: 2, share.Leases: 2, share.Jobs: 2, share.Keys: 2, share.Counters: 25,
}

// free returns the room that is open to a pool under the limit.
func (m *meter) free(pool share.Pool, limit int64) int64 {
	if pool == share.Cache {
		return limit - m.kept()
	}
	own := limit/100*reserves[pool] - m.bytes[pool].Load()
	if pool == share.Counters {
		return own
	}
	common := limit - m.bytes[stampBytes].Load()
	for p, percent := range reserves {
		common -= max(m.bytes[p].Load(), limit/100*percent)
	}
	return max(own, 0) + max(common, 0)
}

// tallyOf returns under what an entry's memory is counted.
func (k *Keyspace) tallyOf(e *entry) int {
	key, data := e.split()
	if e.kind == backend.Record && k.room.spills && !replay.IsOpen(data) {
		return recentBytes
	}
	return int(share.PoolOf(key, e.kind))
}

func (t *table) usageOf(pos int) usage {
	e, u := t.at(pos), usage{keys: 1}
	bytes := e.footprint()
	if e.kind.IsCollection() {
		bytes += bytes + t.object(pos).Size() // the map of objects has the key too
	}
	u.bytes[t.space.keyspace.tallyOf(e)] = bytes
	return u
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

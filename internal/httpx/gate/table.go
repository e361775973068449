package gate

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	shards    = 64
	shardSize = 2048 // which makes 131,072 entries in a table
)

// A table is a map of bounded size under hashed keys. It never refuses an entry:
// a shard that is full forgets the quarter of its entries that is worth least,
// and among equals the newest, so that a flood displaces only itself.
type table[V any] struct {
	worth  func(v *V, now int64) float64
	shards [shards]shard[V]
}

type shard[V any] struct {
	mu      sync.Mutex // guards the fields below and every entry
	entries map[uint64]*entry[V]
	added   atomic.Uint64 // may be read without mu
	_       [40]byte      // keeps neighbours out of this cache line
}

type entry[V any] struct {
	value V
	order uint64
}

func (t *table[V]) get(key uint64) (v V) {
	s := &t.shards[key%shards]
	s.mu.Lock()
	if e := s.entries[key]; e != nil {
		v = e.value
	}
	s.mu.Unlock()
	return v
}

func (t *table[V]) delete(key uint64) {
	s := &t.shards[key%shards]
	if s.added.Load() == 0 {
		return // every check asks, and few tenants have a standing or terms of their own
	}
	s.mu.Lock()
	delete(s.entries, key)
	s.mu.Unlock()
}

// update lets change write the value of key, which is zero if it is new.
func (t *table[V]) update(key uint64, now int64, change func(*V)) {
	s := &t.shards[key%shards]
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[key]
	if e == nil {
		if s.entries == nil {
			s.entries = map[uint64]*entry[V]{}
		} else if len(s.entries) >= shardSize {
			t.thin(s, now)
		}
		e = &entry[V]{order: s.added.Add(1)}
		s.entries[key] = e
	}
	change(&e.value)
}

func (t *table[V]) thin(s *shard[V], now int64) {
	type rank struct {
		worth      float64
		order, key uint64
	}
	ranks := make([]rank, 0, len(s.entries))
	for key, e := range s.entries {
		ranks = append(ranks, rank{t.worth(&e.value, now), e.order, key})
	}
	slices.SortFunc(ranks, func(a, b rank) int { return cmp.Or(cmp.Compare(a.worth, b.worth), cmp.Compare(b.order, a.order)) })
	for _, r := range ranks[:len(ranks)/4] {
		delete(s.entries, r.key)
	}
}

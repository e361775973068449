package embedded

import (
	"maps"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A shard is the keys under one lock, in every database of a namespace.
type shard struct {
	mu     sync.Mutex // guards everything below
	tables [backend.Databases]*table
	dirty  bool // some table has dirty entries

	// What follows is about keys without being part of them.
	claims  map[keyID]claim
	most    peak // of claims
	waiters map[keyID][]*waiter
	ready   []*waiter // to be woken, one after another
	stuck   *waiter   // the first of them at the last sweep
	watches map[keyID][]*Watch
	loans   map[keyID]loan

	written  backend.Position           // the last journalled write
	durable  backend.Position           // the last write that readers must wait for
	barrier  backend.Position           // the last such write that touched every key
	unsynced map[keyID]backend.Position // such writes by key, until they are on disk
	pruneAt  int

	_ [64]byte // keeps neighbouring locks off this cache line
}

// A keyID stands for a key of one database. It is a 64-bit hash under a secret
// seed, which spares the maps above a copy of each key.
type keyID uint64

func idOf(db int, hash uint64) keyID { return keyID(hash + uint64(db)*0x9e3779b97f4a7c15) }

// A claim is the right to fill a cache entry.
type claim struct {
	token core.Token
	until int64
	db    int
}

// dropClaim cancels the fill of a key, so that a waiter can take over.
func (s *shard) dropClaim(id keyID) {
	if _, ok := s.claims[id]; ok {
		delete(s.claims, id)
		s.wake(id)
	}
}

// touch is the part of [Tx.touch] that stays within the server.
func (s *shard) touch(id keyID) {
	if len(s.claims) > 0 {
		delete(s.claims, id)
	}
	if len(s.waiters) > 0 {
		s.wake(id)
	}
	if len(s.watches) > 0 {
		for _, w := range s.watches[id] {
			w.written = true
		}
	}
}

// noteDurable makes readers of a key wait for pos.
func (s *shard) noteDurable(id keyID, pos, synced backend.Position) {
	if len(s.unsynced) >= s.pruneAt {
		s.pruneUnsynced(synced)
	}
	s.unsynced[id], s.durable = pos, pos
}

const minPruneAt = 32

func (s *shard) pruneUnsynced(synced backend.Position) {
	if s.unsynced == nil || s.durable <= synced && s.pruneAt > minPruneAt {
		s.unsynced = make(map[keyID]backend.Position) // a map never shrinks by itself
	}
	maps.DeleteFunc(s.unsynced, func(_ keyID, pos backend.Position) bool { return pos <= synced })
	s.pruneAt = max(minPruneAt, 2*len(s.unsynced))
}

// drain appends the latest state of the dirty entries to out.
func (s *shard) drain(out *effects) {
	if !s.dirty {
		return
	}
	s.dirty = false
	for _, t := range s.tables {
		if t == nil {
			continue
		}
		for i, pos := range t.dirty {
			t.prefetchDirty(i)
			if int(pos) < t.count && t.at(int(pos)).flags&dirty != 0 {
				e := t.at(int(pos))
				e.flags &^= dirty
				out.put(t.space, t.db, e.key(), e.value())
			}
		}
		t.dirty = t.dirty[:0]
	}
}

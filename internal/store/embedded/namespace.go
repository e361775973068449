package embedded

import (
	"bytes"
	"context"
	"hash/maphash"
	"iter"
	"math/bits"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/store/lend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// A Namespace is a private set of keys. It meets [backend.Namespace].
type Namespace struct {
	keyspace  *Keyspace
	name      string
	seed      maphash.Seed
	usage     meter
	ledgers   [backend.Databases]atomic.Pointer[ledger]
	strangers share.Strangers
	floors    [backend.Databases]atomic.Uint64 // the first batch of the archive that counts
	voids     atomic.Int64                     // keys, in all tables
	stamps    stamps
	lender    lend.Lender
	shards    [shardCount]shard

	// entangled is set while the coalesced writes of one operation lie in several
	// shards. They must reach the journal together, so until they have, every
	// operation locks all the shards.
	entangled atomic.Bool

	aside atomic.Pointer[Aside] // of the script that is running
}

const (
	shardBits  = 6
	shardCount = 1 << shardBits
)

// A shardSet has one bit for each shard.
type shardSet uint64

const allShards = ^shardSet(0)

// each yields the shards in ascending order, which is the order of locking.
func (n *Namespace) each(set shardSet) iter.Seq[*shard] {
	return func(yield func(*shard) bool) {
		for ; set != 0; set &= set - 1 {
			if !yield(&n.shards[bits.TrailingZeros64(uint64(set))]) {
				return
			}
		}
	}
}

// lock locks set for an operation on keys or, without any, on all that is in it.
func (n *Namespace) lock(set shardSet, keys ...[]byte) {
	for {
		n.lockShards(set)
		script := n.aside.Load()
		if script == nil || script.passes(keys) {
			return
		}
		n.unlock(set)
		<-script.done
	}
}

func (n *Namespace) lockShards(set shardSet) {
	for s := range n.each(set) {
		s.mu.Lock()
	}
}

func (n *Namespace) unlock(set shardSet) {
	for s := range n.each(set) {
		s.mu.Unlock()
	}
}

// lockWhole locks set, or all shards if they are entangled, and returns which.
func (n *Namespace) lockWhole(set shardSet, keys ...[]byte) shardSet {
	n.lock(set, keys...)
	if set == allShards || !n.entangled.Load() {
		return set
	}
	n.unlock(set)
	n.lock(allShards, keys...)
	return allShards
}

// drain appends the coalesced writes of shards that lockWhole has locked.
func (n *Namespace) drain(set shardSet, out *effects) {
	for s := range n.each(set) {
		s.drain(out)
	}
	if set == allShards {
		n.entangled.Store(false)
	}
}

// journalCoalesced drains such shards as an operation of its own, and leaves out empty.
func (n *Namespace) journalCoalesced(set shardSet, out *effects) {
	if n.drain(set, out); out.empty() {
		return
	}
	pos := n.keyspace.append(out)
	for s := range n.each(set) {
		s.written = pos
	}
	out.reset()
}

func (n *Namespace) hash(key []byte) uint64 { return maphash.Bytes(n.seed, key) }

// route returns the hash of key and its shard. Keys with the same Redis hash
// tag share a shard, so that all of a tenant's limits take one lock.
func (n *Namespace) route(key []byte) (hash uint64, shard int) {
	hash = n.hash(key)
	by := hash
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		if length := bytes.IndexByte(key[open+1:], '}'); length > 0 {
			by = n.hash(key[open+1:][:length])
		}
	}
	return hash, int(by >> (64 - shardBits))
}

// table returns a shard's table for db, creating it if need be.
func (n *Namespace) table(s *shard, db int) *table {
	if s.tables[db] == nil {
		s.tables[db] = newTable(n, db)
	}
	return s.tables[db]
}

// Update implements [backend.Namespace]. It runs op once.
func (n *Namespace) Update(_ context.Context, db int, keys [][]byte, op backend.Op) (backend.Receipt, error) {
	if len(keys) == 0 {
		keys = [][]byte{nil} // some lock must order the operation against Close
	}
	tx := n.newTx(db)
	for _, key := range keys {
		tx.declare(key)
	}
	return tx.run(op, keys...)
}

// UpdateAll is Update for an operation that may touch any key of any database.
func (n *Namespace) UpdateAll(_ context.Context, db int, op backend.Op) (backend.Receipt, error) {
	return n.updateShards(db, allShards, op)
}

func (n *Namespace) updateShards(db int, set shardSet, op backend.Op) (backend.Receipt, error) {
	tx := n.newTx(db)
	tx.locked = set
	return tx.run(op)
}

// Sync implements [backend.Namespace].
func (n *Namespace) Sync(ctx context.Context, pos backend.Position) error {
	if n.keyspace.journal == nil {
		return nil
	}
	return n.keyspace.journal.Sync(ctx, journal.Position(pos))
}

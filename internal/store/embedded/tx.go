package embedded

import (
	"math/bits"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/rules/fill"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/lend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// A Tx is the [backend.Tx] of the embedded back end. It holds the locks of its
// shards from start to end, changes them in place, and hands the journal all
// its effects as one operation before it lets go.
type Tx struct {
	space  *Namespace
	db     int
	locked shardSet
	now    int64

	declared []route // the first few keys, so as to hash each once
	scratch  []byte
	effects  effects
	wait     backend.Position // what the outcome reveals
	recalls  lend.Recalls     // of the copies that it contradicts
	mustSync bool             // it made a write that is durable before the reply
	durable  []durableWrite
	flushed  bool
	stamped  []*stamp // while there are any, it holds the lock of the stamps
	grew     bool
	waiter   *waiter
	whole    whole

	fetched     []fetched
	fault       error         // a record on disk could not be read
	completedBy share.Account // of a completed record that it wrote while a move was due

	askedDisk bool
	diskErr   error // why it takes no writes, if it was asked
}

type route struct {
	key   []byte
	hash  uint64
	shard int
}

type durableWrite struct {
	shard *shard
	id    keyID
}

// A place is where a key is, or would be.
type place struct {
	shard *shard
	db    int
	hash  uint64
}

func (p place) id() keyID { return idOf(p.db, p.hash) }

const rememberedRoutes = 4

func (tx *Tx) declare(key []byte) {
	hash, shard := tx.space.route(key)
	tx.locked |= 1 << shard
	if len(tx.declared) < rememberedRoutes && len(key) > 0 {
		tx.declared = append(tx.declared, route{key, hash, shard})
	}
}

func (tx *Tx) locate(db int, key []byte) place {
	for i := range tx.declared {
		if r := &tx.declared[i]; len(r.key) == len(key) && &r.key[0] == &key[0] {
			return place{&tx.space.shards[r.shard], db, r.hash}
		}
	}
	hash, shard := tx.space.route(key)
	if tx.locked&(1<<shard) == 0 {
		panic("embedded: an operation used a key that it did not declare")
	}
	return place{&tx.space.shards[shard], db, hash}
}

// lookup returns the table and position of a live key, or a nil table.
func (tx *Tx) lookup(p place, key []byte) (*table, int) {
	if s := p.shard; s.durable > tx.wait && s.durable > tx.space.keyspace.synced() {
		tx.reveal(max(s.barrier, s.unsynced[p.id()]))
	}
	t := p.shard.tables[p.db]
	pos := t.find(p.hash, key)
	found := pos >= 0 && tx.live(t.at(pos))
	if len(p.shard.loans) > 0 {
		tx.observe(p, found)
	}
	if !found {
		return nil, -1
	}
	return t, pos
}

// live reports whether an entry counts. The others wait for the sweeper.
func (tx *Tx) live(e *entry) bool {
	if e.expired(tx.now) {
		return false
	}
	if e.kind != backend.Cached {
		return true
	}
	item, _ := fill.Decode(e.value().Data) // whoever reads the value reports a fault in it
	return !item.Outdated(tx)
}

// reveal makes the outcome wait until pos is durable.
func (tx *Tx) reveal(pos backend.Position) { tx.wait = max(tx.wait, pos) }

// Now implements [backend.Tx].
func (tx *Tx) Now() int64 { return tx.now }

// Wall implements [backend.Tx].
func (tx *Tx) Wall() int64 { return tx.now + tx.space.keyspace.clock.skew(tx.now) }

// Note implements [backend.Tx].
func (tx *Tx) Note(e stats.Event) {
	if counters := tx.space.keyspace.counters; counters != nil {
		counters.Add(e)
	}
}

// Token implements [backend.Tx].
func (tx *Tx) Token() core.Token {
	token, pos := tx.space.keyspace.mint()
	tx.reveal(pos)
	return token
}

// Scratch implements [backend.Tx].
func (tx *Tx) Scratch() []byte { return tx.scratch }

// Get implements [backend.Tx].
func (tx *Tx) Get(key []byte) backend.Value {
	p := tx.locate(tx.db, key)
	t, pos := tx.lookup(p, key)
	if t == nil {
		return tx.liveArchived(p, key)
	}
	e := t.at(pos)
	if e.kind == backend.Cached {
		e.flags |= used
	}
	return e.value()
}

// Put implements [backend.Tx].
func (tx *Tx) Put(key []byte, v backend.Value, d backend.Durability) {
	tx.put(tx.locate(tx.db, key), key, v, d)
}

func (tx *Tx) put(p place, key []byte, v backend.Value, d backend.Durability) {
	tx.supersede(p, key, d)
	coalesce := tx.coalesces(d)
	if !coalesce {
		if out := tx.record(p, d); out != nil {
			out.put(tx.space, p.db, key, v)
		}
	}
	tx.space.stamps.guard(v, tx.now)
	t := tx.space.table(p.shard, p.db)
	pos := t.put(p.hash, key, v, nil)
	if coalesce {
		t.markDirty(pos)
		p.shard.dirty = true
		if bits.OnesCount64(uint64(tx.locked)) > 1 {
			tx.space.entangled.Store(true)
		}
	}
	if v.Kind == backend.Record && tx.space.keyspace.tallyOf(t.at(pos)) == recentBytes {
		tx.noteCompleted(key, v.Data)
	}
	tx.touch(p)
	tx.grew = true
}

// Delete implements [backend.Tx].
func (tx *Tx) Delete(key []byte, d backend.Durability) bool {
	p := tx.locate(tx.db, key)
	tx.callIn(p)
	wasOnDisk := tx.liveArchived(p, key).Kind != backend.None
	if tx.supersede(p, key, d); wasOnDisk {
		tx.touch(p)
		return true
	}
	t := p.shard.tables[p.db]
	pos := t.find(p.hash, key)
	if pos < 0 {
		// It may be missing by a lazy write, such as an eviction, and must not
		// come back after a crash.
		if tx.syncs(d) {
			tx.reveal(p.shard.written)
		}
		p.shard.dropClaim(p.id())
		return false
	}
	live := tx.live(t.at(pos))
	if tx.coalesces(d) {
		tx.put(p, key, backend.Value{Kind: backend.Counter, Expires: tx.now}, d) // already expired
		return live
	}
	if out := tx.record(p, d); out != nil {
		out.delete(tx.space, p.db, key)
	}
	t.remove(pos)
	if live {
		tx.touch(p)
	} else {
		p.shard.dropClaim(p.id())
	}
	return live
}

// Claim implements [backend.Tx].
func (tx *Tx) Claim(key []byte) (token core.Token, until int64) {
	p := tx.locate(tx.db, key)
	if c := p.shard.claims[p.id()]; tx.now < c.until {
		return c.token, c.until
	}
	return 0, 0
}

// SetClaim implements [backend.Tx].
func (tx *Tx) SetClaim(key []byte, token core.Token, until int64) {
	p := tx.locate(tx.db, key)
	if token == 0 {
		p.shard.dropClaim(p.id())
		return
	}
	if p.shard.claims == nil {
		p.shard.claims = make(map[keyID]claim)
	}
	p.shard.claims[p.id()] = claim{token, until, p.db}
}

// coalesces reports whether a write may be left to the next flush of its shard.
// A shard is flushed as one operation, so that keeps a transaction whole as
// long as it has one shard and no other effects. With the disk full there is no
// choice: counting goes on, the backlog must not grow, and shards get entangled.
func (tx *Tx) coalesces(d backend.Durability) bool {
	j := tx.space.keyspace.journal
	return d == backend.Coalesced && j != nil && tx.effects.empty() &&
		(bits.OnesCount64(uint64(tx.locked)) == 1 || j.Err() != nil)
}

func (tx *Tx) syncs(d backend.Durability) bool {
	return d == backend.Synced && !tx.space.keyspace.relaxed
}

// record returns where to describe a write to p, or nil without a journal.
func (tx *Tx) record(p place, d backend.Durability) *effects {
	out := tx.journal(d)
	if out != nil && tx.syncs(d) {
		tx.durable = append(tx.durable, durableWrite{p.shard, p.id()})
	}
	return out
}

// journal is record for a write that is not about one key.
func (tx *Tx) journal(d backend.Durability) *effects {
	if tx.space.keyspace.journal == nil {
		return nil
	}
	if tx.effects.empty() {
		// An effect may build on a coalesced write, so those go first.
		tx.space.drain(tx.locked, &tx.effects)
	}
	tx.mustSync = tx.mustSync || tx.syncs(d)
	return &tx.effects
}

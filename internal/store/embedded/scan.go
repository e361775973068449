package embedded

import (
	"bytes"
	"context"
	"math/rand/v2"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A cursor is a shard in its low bits and, above them, the position below which
// that shard remains to be visited, or zero for all of it.
type cursor uint64

func (c cursor) shard() int { return int(c % shardCount) }

// scanShard visits about count keys of the cursor's shard, and returns the
// next cursor and how many entries it looked at.
func (tx *Tx) scanShard(c cursor, count int, visit func([]byte, backend.Value)) (next cursor, seen int) {
	s := &tx.space.shards[c.shard()]
	tx.reveal(s.durable)
	if t := s.tables[tx.db]; t != nil {
		pos := t.count
		if below := uint64(c / shardCount); below != 0 && below < uint64(pos) {
			pos = int(below)
		}
		for ; pos > 0 && seen < count; seen++ {
			pos--
			if e := t.at(pos); tx.live(e) {
				visit(e.key(), e.value())
			}
		}
		if pos > 0 {
			return cursor(pos*shardCount + c.shard()), seen
		}
	}
	return cursor((c.shard() + 1) % shardCount), seen
}

// Scan visits about count keys from a cursor on, and returns the next cursor.
// A scan starts and ends at zero, and meets every key that lives throughout,
// some perhaps twice. The transaction must come from UpdateAll.
func (tx *Tx) Scan(from uint64, count int, records OnDisk, visit func(key []byte, v backend.Value)) (next uint64) {
	tx.needAll()
	c := cursor(from)
	if c >= archiveCursor {
		page, c, err := tx.space.readPage(tx.db, c, count)
		tx.fail(err)
		for i := range page {
			tx.visitArchived(&page[i], visit)
		}
		return uint64(c)
	}
	for seen := 0; ; count -= seen {
		if c, seen = tx.scanShard(c, count, visit); c == 0 {
			c, err := tx.space.afterMemory(tx.db, records)
			tx.fail(err)
			return uint64(c)
		} else if seen >= count {
			return uint64(c)
		}
	}
}

// Scan is [Tx.Scan] that locks one shard at a time.
func (n *Namespace) Scan(ctx context.Context, db int, from uint64, count int, records OnDisk, visit func(key []byte, v backend.Value)) (next uint64, receipt backend.Receipt, err error) {
	c := cursor(from)
	if c >= archiveCursor {
		return n.scanArchive(ctx, db, c, count, visit)
	}
	step := backend.OpFunc(func(tx backend.Tx) error {
		var seen int
		c, seen = tx.(*Tx).scanShard(c, count, visit)
		count -= seen
		return nil
	})
	for {
		r, err := n.updateShards(db, 1<<c.shard(), step)
		receipt.Position = max(receipt.Position, r.Position)
		if err == nil && c == 0 {
			c, err = n.afterMemory(db, records)
			return uint64(c), receipt, n.keyspace.unreadable(err)
		}
		if err != nil || count <= 0 {
			return uint64(c), receipt, err
		}
	}
}

// Each implements [backend.Namespace].
func (n *Namespace) Each(ctx context.Context, db int, visit func(key []byte, v backend.Value) bool) error {
	return n.EachWith(ctx, db, OnDisk{}, visit)
}

// EachWith is Each that may also meet the records on disk.
func (n *Namespace) EachWith(ctx context.Context, db int, records OnDisk, visit func(key []byte, v backend.Value) bool) error {
	more := true
	var wait backend.Position
	for from := uint64(0); more; {
		next, receipt, err := n.Scan(ctx, db, from, pageSize, records, func(key []byte, v backend.Value) {
			more = more && visit(key, v)
		})
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		wait = max(wait, receipt.Position)
		from, more = next, more && next != 0
	}
	return n.Sync(ctx, wait)
}

// Count returns how many keys a database has, and how many of them expire. An
// entry outdated by a tag counts until it expires, and a record on disk until it
// is swept. The transaction must come from UpdateAll.
func (tx *Tx) Count(db int) (keys, expiring int) {
	tx.needAll()
	for s := range tx.space.each(allShards) {
		tx.reveal(s.durable)
		if t := s.tables[db]; t != nil {
			gone := t.countExpired(tx.now)
			keys, expiring = keys+t.count-gone, expiring+t.expiring-gone
		}
	}
	onDisk := tx.countOnDisk(db)
	return keys + onDisk, expiring + onDisk
}

func (t *table) countExpired(now int64) (count int) {
	for page, soonest := range t.soonest {
		for pos, end := t.span(page); soonest <= now && pos < end; pos++ {
			if t.at(pos).expired(now) {
				count++
			}
		}
	}
	return count
}

// RandomKey returns some key, or nil if there is none. The transaction must
// come from UpdateAll.
func (tx *Tx) RandomKey() (key []byte) {
	tx.needAll()
	for first, i := rand.IntN(shardCount), 0; i < shardCount; i++ {
		s := &tx.space.shards[(first+i)%shardCount]
		t := s.tables[tx.db]
		if t == nil || t.count == 0 {
			continue
		}
		tx.reveal(s.durable)
		for start, j := rand.IntN(t.count), 0; j < t.count; j++ {
			if e := t.at((start + j) % t.count); tx.live(e) {
				return e.key()
			}
		}
	}
	tx.KeysOnDisk(nil, func(first []byte) bool {
		key = bytes.Clone(first)
		return false
	})
	return key
}

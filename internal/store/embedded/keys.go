package embedded

import (
	"bytes"
	"fmt"

	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// This file holds what only the embedded back end offers an operation. Writes
// that name no durability are Synced.

// DB returns the database that keys refer to.
func (tx *Tx) DB() int { return tx.db }

// Select changes the database that keys refer to.
func (tx *Tx) Select(db int) { tx.db = db }

// SetExpiry changes when key expires, and reports whether there is such a key.
func (tx *Tx) SetExpiry(key []byte, expires int64, d backend.Durability) bool {
	p := tx.locate(tx.db, key)
	t, pos := tx.recall(p, key, d)
	if t == nil {
		return false
	}
	if out := tx.record(p, d); out != nil {
		out.expire(tx.space, p.db, key, expires)
	}
	t.expire(pos, expires)
	tx.touch(p)
	return true
}

// Splice writes data into the String at key, from offset on, and pads it with
// zeros. Any other value is first replaced by an empty String.
func (tx *Tx) Splice(key []byte, offset int, data []byte, d backend.Durability) {
	p := tx.locate(tx.db, key)
	t, pos := tx.lookup(p, key)
	if t == nil || t.at(pos).kind != backend.String {
		tx.put(p, key, backend.Value{Kind: backend.String}, d)
		t, pos = tx.lookup(p, key)
	}
	if out := tx.record(p, d); out != nil {
		out.splice(tx.space, p.db, key, offset, data)
	}
	t.splice(pos, offset, data)
	tx.touch(p)
	tx.grew = true
}

// Object is Get that also returns the key's collection, if it holds one. The
// collection is for reading: only Patch may change it.
func (tx *Tx) Object(key []byte) (collection.Object, backend.Value) {
	p := tx.locate(tx.db, key)
	t, pos := tx.lookup(p, key)
	if t == nil {
		return nil, tx.liveArchived(p, key)
	}
	return t.object(pos), t.at(pos).value()
}

// Patch applies an effect to the collection at key. Any other value is first
// replaced by an empty collection, and one that ends up empty is deleted.
func (tx *Tx) Patch(key []byte, kind backend.Kind, effect []byte) {
	p := tx.locate(tx.db, key)
	t, pos := tx.lookup(p, key)
	if t == nil || t.at(pos).kind != kind {
		t, pos = tx.create(p, key, backend.Value{Kind: kind})
	}
	tx.patch(p, key, t, pos, effect)
}

// create stores an empty collection. It is journalled, since recovery may still
// hold an expired value under the key.
func (tx *Tx) create(p place, key []byte, v backend.Value) (*table, int) {
	tx.supersede(p, key, backend.Synced)
	if out := tx.record(p, backend.Synced); out != nil {
		out.put(tx.space, p.db, key, v)
	}
	t := tx.space.table(p.shard, p.db)
	tx.touch(p)
	return t, t.put(p.hash, key, v, collection.New(v.Kind))
}

func (tx *Tx) patch(p place, key []byte, t *table, pos int, effect []byte) {
	if err := t.patch(pos, effect); err != nil {
		// Journalling it would stop the next start.
		panic(fmt.Errorf("embedded: a collection refused an effect: %w", err))
	}
	if out := tx.record(p, backend.Synced); out != nil {
		out.patch(tx.space, p.db, key, effect)
	}
	tx.touch(p)
	tx.grew = true
}

// Rename moves the value of src to dst in database db, replacing what is there.
// It reports whether src has a value.
func (tx *Tx) Rename(src []byte, db int, dst []byte) bool {
	from, to := tx.locate(tx.db, src), tx.locate(db, dst)
	t, pos := tx.recall(from, src, backend.Synced)
	if t == nil || db == tx.db && bytes.Equal(src, dst) {
		return t != nil
	}
	tx.supersede(to, dst, backend.Synced)
	tx.record(from, backend.Synced)
	if out := tx.record(to, backend.Synced); out != nil {
		out.rename(tx.space, from.db, src, db, dst)
	}
	t.move(pos, tx.space.table(to.shard, db), to.hash, dst)
	tx.touch(from)
	tx.touch(to)
	return true
}

// move takes the entry at pos to another key, perhaps of the same table.
func (t *table) move(pos int, to *table, hash uint64, key []byte) {
	v, object := t.at(pos).value(), t.object(pos)
	t.remove(pos)
	to.put(hash, key, v, object)
}

// Copy is Rename that leaves src as it is.
func (tx *Tx) Copy(src []byte, db int, dst []byte) bool {
	object, v := tx.Object(src)
	if v.Kind == backend.None || db == tx.db && bytes.Equal(src, dst) {
		return v.Kind != backend.None
	}
	to := tx.locate(db, dst)
	if object == nil {
		tx.put(to, dst, v, backend.Synced)
		return true
	}
	t, pos := tx.create(to, dst, v)
	object.Save(func(effect []byte) { tx.patch(to, dst, t, pos, effect) })
	return true
}

// Flush empties a database and cancels its fills in flight. The
// transaction must come from UpdateAll.
func (tx *Tx) Flush(db int) {
	tx.needAll()
	if out := tx.journal(backend.Synced); out != nil {
		out.flush(tx.space, db)
		tx.flushArchived(db, out)
	}
	tx.flushed = true
	tx.callInAll(db)
	tx.space.flush(db)
}

// FlushExcept is Flush that spares the keys that keep picks, which must include
// all idempotency records.
func (tx *Tx) FlushExcept(db int, keep func(key []byte, kind backend.Kind) bool) {
	tx.needAll()
	if !tx.space.holdsAny(db, keep) && !tx.space.holdsArchived(db) {
		tx.Flush(db) // which is one effect, however many keys there are
		return
	}
	out := tx.journal(backend.Synced)
	tx.flushed = true
	tx.callInAll(db)
	for s := range tx.space.each(allShards) {
		tx.reveal(s.written) // what a lazy write has removed must not come back
		s.dropClaims(db)
		t := s.tables[db]
		if t == nil {
			continue
		}
		for pos := t.count - 1; pos >= 0; pos-- {
			if e := t.at(pos); !keep(e.key(), e.kind) {
				if out != nil {
					out.delete(tx.space, db, e.key())
				}
				s.touch(idOf(db, tx.space.hash(e.key())))
				t.remove(pos)
			}
		}
	}
}

func (n *Namespace) holdsAny(db int, match func(key []byte, kind backend.Kind) bool) bool {
	for s := range n.each(allShards) {
		for t, pos := s.tables[db], 0; t != nil && pos < t.count; pos++ {
			if e := t.at(pos); match(e.key(), e.kind) {
				return true
			}
		}
	}
	return false
}

func (s *shard) dropClaims(db int) {
	for id, c := range s.claims {
		if c.db == db {
			s.dropClaim(id)
		}
	}
}

func (n *Namespace) flush(db int) {
	n.ledgers[db].Store(nil)
	for s := range n.each(allShards) {
		s.flush(db)
	}
}

func (s *shard) flush(db int) {
	if t := s.tables[db]; t != nil {
		t.account(t.usage, usage{})
		t.space.voids.Add(-int64(len(t.voids)))
		s.tables[db] = nil // a snapshot that wants the table has its own reference
	}
	s.dropClaims(db)
	for id := range s.waiters {
		s.wake(id)
	}
	for _, watches := range s.watches {
		for _, w := range watches {
			w.written = w.written || w.db == db && w.existed
		}
	}
}

func (tx *Tx) needAll() {
	if tx.locked != allShards {
		panic("embedded: an operation on a whole database did not come from UpdateAll")
	}
}

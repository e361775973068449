package embedded

import (
	"fmt"
	"unsafe"

	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// This file is how an operation sees the records on disk. See [move].

// A voidState says whether the move under way deletes a void key's record.
type voidState bool

const (
	untaken voidState = false
	taken   voidState = true
)

// void hides the record that the archive has, or is about to get, for key.
func (t *table) void(key []byte) {
	if t.voids == nil {
		t.voids = make(map[string]voidState)
	}
	before := len(t.voids)
	t.voids[string(key)] = untaken
	t.space.voids.Add(int64(len(t.voids) - before))
}

func (t *table) unvoid(key []byte) {
	before := len(t.voids)
	delete(t.voids, string(key))
	t.space.voids.Add(int64(len(t.voids) - before))
}

// isVoid takes a nil table too.
func (t *table) isVoid(key []byte) bool {
	if t == nil {
		return false
	}
	_, void := t.voids[string(key)]
	return void
}

// hides reports whether the table has the last word on key. It may be nil.
func (t *table) hides(hash uint64, key []byte) bool { return t.find(hash, key) >= 0 || t.isVoid(key) }

// holdBack takes an entry out of the move under way, which keeps the old bytes.
func (t *table) holdBack(pos int) {
	e := t.at(pos)
	e.flags &^= moving
	t.moving--
	t.void(e.key())
	e.hold(append(make([]byte, 0, int(e.size)+int(e.spare)), unsafe.Slice(e.blob, e.size)...))
}

func (n *Namespace) database(db int) archive.Space { return archive.Space{Namespace: n.name, DB: db} }

// floors returns the floors as they are now.
func (k *Keyspace) floors() archive.Floors {
	floors := map[archive.Space]uint64{}
	for _, n := range k.spaces() {
		for db := range n.floors {
			if floor := n.floors[db].Load(); floor != 0 {
				floors[n.database(db)] = floor
			}
		}
	}
	return func(s archive.Space) uint64 { return floors[s] }
}

// flushArchived hides all that a database has on disk, or on its way there.
func (tx *Tx) flushArchived(db int, out *effects) {
	m := &tx.space.keyspace.mover
	if begun := m.begun.Load(); begun != 0 {
		tx.space.floors[db].Store(begun + 1)
		out.purge(tx.space, db, begun+1)
		m.flushed.Store(true)
	}
}

// onDisk reports whether any record is in the archive.
func (k *Keyspace) onDisk() bool { return k.archive != nil && k.archive.Len() > 0 }

func (n *Namespace) holdsArchived(db int) bool {
	return n.keyspace.onDisk() && n.keyspace.archive.Holds(n.database(db), n.floors[db].Load())
}

// A fetched is what the archive had for a key.
type fetched struct {
	id     keyID
	record archive.Record
}

const maxFetched = 16

func (tx *Tx) mustFetch(p place, key []byte) bool {
	return !p.shard.tables[p.db].hides(p.hash, key) && tx.space.keyspace.archive.MayHold(tx.space.database(p.db), key)
}

// readAhead reads the records of keys from disk without the locks, so that no
// other key waits for the disk, and takes the locks again.
func (tx *Tx) readAhead(keys [][]byte) {
	k := tx.space.keyspace
	var room [maxFetched][]byte
	wanted := room[:0]
	for _, key := range keys {
		if len(wanted) < maxFetched && tx.mustFetch(tx.locate(tx.db, key), key) {
			wanted = append(wanted, key)
		}
	}
	if len(wanted) == 0 {
		return
	}
	version := k.archive.Version()
	tx.space.unlock(tx.locked)
	defer func() {
		if tx.locked = tx.space.lockWhole(tx.locked, keys...); k.archive.Version() != version {
			tx.forgetFetched()
		}
	}()
	for _, key := range wanted {
		tx.fetch(tx.locate(tx.db, key), key)
	}
}

func (tx *Tx) forgetFetched() {
	clear(tx.fetched)
	tx.fetched = tx.fetched[:0]
}

func (tx *Tx) fetch(p place, key []byte) archive.Record {
	for i := range tx.fetched {
		if tx.fetched[i].id == p.id() {
			return tx.fetched[i].record
		}
	}
	r, err := tx.space.keyspace.archive.Get(tx.space.database(p.db), key)
	if tx.fail(err) {
		return archive.Record{At: ^archive.Location(0)} // never "no record", which would let a request run twice
	}
	tx.fetched = append(tx.fetched[:min(len(tx.fetched), maxFetched-1)], fetched{p.id(), r})
	return r
}

// fail reports whether there is an error from the archive. The transaction then
// admits no write, and ends with that error.
func (tx *Tx) fail(err error) bool {
	if err != nil {
		tx.fault = tx.space.keyspace.unreadable(err)
	}
	return err != nil
}

func (k *Keyspace) unreadable(err error) error {
	switch {
	case err == nil:
		return nil
	case k.closed.Load():
		return errClosed
	}
	k.complain("could not read the records on disk", err)
	return fmt.Errorf("could not read the idempotency records on disk: %w", err)
}

// archived returns the record on disk, expired or not, of a key that memory does not hide.
func (tx *Tx) archived(p place, key []byte) (v backend.Value) {
	if !tx.space.keyspace.onDisk() || !tx.mustFetch(p, key) {
		return v
	}
	if r := tx.fetch(p, key); r.At != 0 && r.At >= archive.Start(tx.space.floors[p.db].Load()) {
		return valueOf(&r)
	}
	return v
}

func valueOf(r *archive.Record) backend.Value {
	return backend.Value{Kind: backend.Record, Expires: r.Expires, Data: r.Data}
}

// liveArchived is archived without what has expired.
func (tx *Tx) liveArchived(p place, key []byte) backend.Value {
	if v := tx.archived(p, key); v.Expires == 0 || tx.now < v.Expires {
		return v
	}
	return backend.Value{}
}

// supersede comes before every write that may change a record. It hides one that
// the key has on disk, or on its way there.
func (tx *Tx) supersede(p place, key []byte, d backend.Durability) {
	if tx.space.keyspace.mover.begun.Load() == 0 {
		return
	}
	t := p.shard.tables[p.db]
	switch pos := t.find(p.hash, key); {
	case pos >= 0 && t.at(pos).flags&moving != 0:
		t.holdBack(pos)
	case pos < 0 && tx.archived(p, key).Kind != backend.None:
		tx.space.table(p.shard, p.db).void(key)
	default:
		return
	}
	tx.record(p, d).onKey(tx.space, p.db, effectVoid, key)
}

// recall is lookup for a change in place. It brings a record back from disk.
func (tx *Tx) recall(p place, key []byte, d backend.Durability) (*table, int) {
	if v := tx.liveArchived(p, key); v.Kind != backend.None && tx.fault == nil {
		tx.put(p, key, v, d)
	}
	t, pos := tx.lookup(p, key)
	if t != nil {
		tx.supersede(p, key, d)
	}
	return t, pos
}

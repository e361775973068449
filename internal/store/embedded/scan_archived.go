package embedded

import (
	"bytes"
	"cmp"
	"context"

	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// OnDisk says which of the idempotency records on disk a scan must meet. The zero
// value spares it reading any.
type OnDisk struct {
	Wanted bool
	Prefix []byte // of their keys; it may meet others too
}

// archiveCursor is added to a location in the archive, where a scan goes after
// memory. Every cursor stays exact in a floating-point number.
const archiveCursor cursor = 1 << 52

// afterMemory returns where a scan goes on that has been through memory.
func (n *Namespace) afterMemory(db int, records OnDisk) (next cursor, err error) {
	if !records.Wanted || !n.keyspace.onDisk() {
		return 0, nil
	}
	err = n.viewArchive(db, func(view *archive.View, s archive.Selection) error {
		return view.Keys(s, records.Prefix, nil, func([]byte) bool {
			next = archiveCursor
			return false
		})
	})
	return next, err
}

// readPage returns about count records on disk from a cursor on, and the next cursor.
func (n *Namespace) readPage(db int, from cursor, count int) (page []archive.Record, next cursor, err error) {
	const maxBytes = 4 << 20
	if !n.keyspace.onDisk() {
		return nil, 0, nil
	}
	size := 0
	err = n.viewArchive(db, func(view *archive.View, s archive.Selection) error {
		want := func(space archive.Space, batch uint64) bool { return space == s.Space && batch >= s.Floor }
		return view.Each(archive.Location(from-archiveCursor), want, func(r *archive.Record) bool {
			if len(page) >= count || size >= maxBytes {
				next = archiveCursor + cursor(r.At)
				return false
			}
			page = append(page, archive.Record{Key: bytes.Clone(r.Key), Data: bytes.Clone(r.Data), Expires: r.Expires, At: r.At})
			size += len(r.Data)
			return true
		})
	})
	return page, next, err
}

// scanArchive reads a page with no lock held.
func (n *Namespace) scanArchive(ctx context.Context, db int, from cursor, count int, visit func([]byte, backend.Value)) (next uint64, receipt backend.Receipt, err error) {
	page, c, err := n.readPage(db, from, count)
	err = n.keyspace.unreadable(err)
	for i := 0; i < len(page) && cmp.Or(err, ctx.Err()) == nil; i++ {
		_, shard := n.route(page[i].Key)
		var r backend.Receipt
		r, err = n.updateShards(db, 1<<shard, backend.OpFunc(func(tx backend.Tx) error {
			tx.(*Tx).visitArchived(&page[i], visit)
			return nil
		}))
		receipt.Position = max(receipt.Position, r.Position)
	}
	return uint64(c), receipt, cmp.Or(err, ctx.Err())
}

// visitArchived visits a record that was read from disk, as it is now. The
// transaction must hold its key.
func (tx *Tx) visitArchived(r *archive.Record, visit func([]byte, backend.Value)) {
	p := tx.locate(tx.db, r.Key)
	t, pos := tx.lookup(p, r.Key)
	switch void := p.shard.tables[p.db].isVoid(r.Key); {
	case t != nil && void: // it may have come back to memory behind the scan
		visit(r.Key, t.at(pos).value())
	case t == nil && !void && r.At.Batch() >= tx.space.floors[p.db].Load() && (r.Expires == 0 || tx.now < r.Expires):
		visit(r.Key, valueOf(r))
	}
}

// KeysOnDisk visits the keys with a prefix whose records are on disk alone, until
// visit returns false. The transaction must come from UpdateAll.
func (tx *Tx) KeysOnDisk(prefix []byte, visit func(key []byte) bool) {
	tx.needAll()
	if !tx.space.keyspace.onDisk() {
		return
	}
	tx.fail(tx.space.viewArchive(tx.db, func(view *archive.View, s archive.Selection) error {
		return view.Keys(s, prefix, nil, func(key []byte) bool {
			p := tx.locate(tx.db, key)
			return p.shard.tables[p.db].hides(p.hash, key) || visit(key)
		})
	}))
}

// countOnDisk returns how many records of a database are on disk alone.
func (tx *Tx) countOnDisk(db int) int {
	n, k := tx.space, tx.space.keyspace
	if !k.onDisk() {
		return 0
	}
	both := 0 // in memory and in the last batch
	count, err := k.archive.Count(n.database(db), n.floors[db].Load(), func(last uint64) (void []string) {
		stored := last == k.mover.begun.Load()
		for s := range n.each(allShards) {
			t := s.tables[db]
			if t == nil {
				continue
			}
			if stored {
				both += t.moving
			}
			for key := range t.voids {
				if pos := t.find(n.hash([]byte(key)), []byte(key)); !stored || pos < 0 || t.at(pos).flags&moving == 0 {
					void = append(void, key)
				}
			}
		}
		return void
	})
	tx.fail(err)
	return max(int(count)-both, 0)
}

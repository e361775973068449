package embedded

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A move takes the completed records of one namespace from memory to the archive:
//
//  1. It marks their entries as moving, and takes note of the void keys.
//  2. It waits for the journal, so that the archive is never ahead of that.
//  3. It stores them as one batch.
//  4. It removes the entries that are still marked, and journals that.
//
// Memory hides the archive, and so does a void key. A write to a key that is
// moving or in the archive makes it void, in the same operation, until a later
// move has deleted or replaced that record. After a crash in steps 3 and 4, a start
// makes void those keys of the batch that are still in memory.
type move struct {
	space *Namespace
	batch archive.Batch
	bytes int64
}

// maxMove bounds the bytes of a move.
const maxMove = 2 * maxRecent

// mostExpected bounds the records for which a move makes room in advance.
const mostExpected = 1 << 18

// MoveRecords takes all completed records to disk. It happens by itself as they gather.
func (k *Keyspace) MoveRecords(ctx context.Context) error {
	if k.archive == nil {
		return nil
	}
	for _, n := range k.spaces() {
		if err := k.move(ctx, n); err != nil {
			return err
		}
	}
	return nil
}

// move first finishes a move that has failed, if there is one.
func (k *Keyspace) move(ctx context.Context, n *Namespace) (err error) {
	m := &k.mover
	if err := k.takeTurn(ctx); err != nil {
		return err
	}
	defer func() { k.endMove(err) }()
	if m.pending != nil {
		if err := m.pending.finish(ctx); err != nil {
			return err
		}
	}
	if m.pending = nil; n.usage.bytes[recentBytes].Load() == 0 && n.voids.Load() == 0 {
		return nil
	}
	m.pending = &move{space: n, batch: archive.Batch{Number: m.begun.Add(1), Now: k.clock.now()}}
	k.journalBatches()
	for i := range shardCount {
		if m.pending.gather(i); i == 0 { // the other shards have about as many
			b := &m.pending.batch
			b.Added = slices.Grow(b.Added, min(len(b.Added)*(shardCount+shardCount/8), mostExpected))
		}
	}
	if err = m.pending.finish(ctx); err == nil {
		m.pending = nil
	}
	return err
}

func (k *Keyspace) journalBatches() {
	var out effects
	out.batches(&k.mover)
	k.append(&out)
}

func (m *move) finish(ctx context.Context) error {
	k := m.space.keyspace
	if err := k.journal.Sync(ctx, k.journal.Appended()); err != nil {
		return err
	}
	if err := k.archive.Add(&m.batch); err != nil {
		return err
	}
	m.batch.Added, m.batch.Deleted = nil, nil
	var out effects
	for i := range shardCount {
		m.release(i, &out)
	}
	k.mover.done.Store(m.batch.Number)
	k.journalBatches()
	k.mover.backlog.Store(max(k.mover.backlog.Load()-m.bytes/2, 0))
	return nil
}

// walk visits the entries of each table of a shard from the top down, for as long
// as more reports true. It holds the lock for some pages at a time, and calls
// pause before it lets go. A table that was flushed after the move began is left out.
func (m *move) walk(shard int, begin func(*table), more func(*table) bool, visit func(t *table, pos int), pause func(*shard)) {
	const steps, ahead = 2 * pageSize, 4
	n, s, set := m.space, &m.space.shards[shard], shardSet(1)<<shard
	n.lock(set)
	defer n.unlock(set)
	for db := range backend.Databases {
		t := s.tables[db]
		if t == nil || n.floors[db].Load() > m.batch.Number {
			continue
		}
		begin(t)
		for below := math.MaxInt; below > 0 && s.tables[db] == t && more(t); {
			below = min(below, t.count)
			for stop := max(below-steps, 0); below > stop && more(t); {
				if below--; below >= ahead && t.at(below-ahead).kind == backend.Record {
					t.at(below - ahead).prefetch()
				}
				visit(t, below)
			}
			pause(s)
			n.unlock(set)
			n.lock(set)
		}
	}
}

func (m *move) gather(i int) {
	var left int64
	begin := func(t *table) {
		// The void keys go first: one that is voided after its record was taken must stay so.
		for key := range t.voids {
			t.voids[key] = taken
			m.batch.Deleted = append(m.batch.Deleted, archive.Record{Space: t.space.database(t.db), Key: []byte(key)})
		}
		left = t.usage.bytes[recentBytes]
	}
	more := func(*table) bool { return left > 0 && m.bytes < maxMove && len(m.batch.Added) < archive.MaxBatch }
	m.walk(i, begin, more, func(t *table, pos int) {
		e := t.at(pos)
		if e.kind != backend.Record || e.flags&moving != 0 || t.space.keyspace.tallyOf(e) != recentBytes {
			return
		}
		key, data := e.split()
		if state, void := t.voids[string(key)]; void && state == untaken {
			return // it may be in this batch already
		}
		e.flags |= moving
		t.moving++
		left, m.bytes = left-e.footprint(), m.bytes+e.footprint()
		m.batch.Added = append(m.batch.Added, archive.Record{Space: t.space.database(t.db), Key: key, Data: data, Expires: e.expires})
	}, func(*shard) {})
}

func (m *move) release(i int, out *effects) {
	begin := func(t *table) {
		before := len(t.voids)
		maps.DeleteFunc(t.voids, func(_ string, state voidState) bool { return state == taken })
		t.space.voids.Add(int64(len(t.voids) - before))
		if len(t.voids) == 0 {
			t.voids = nil
		}
	}
	m.walk(i, begin, func(t *table) bool { return t.moving > 0 }, func(t *table, pos int) {
		if e := t.at(pos); e.flags&moving != 0 {
			e.flags &^= moving
			t.moving--
			out.onKey(t.space, t.db, effectMoved, e.key())
			t.remove(pos)
		}
	}, func(s *shard) {
		if !out.empty() {
			s.written = m.space.keyspace.append(out)
			out.reset()
		}
	})
}

// settleMove finishes, after a crash, a move whose batch had reached the archive.
func (k *Keyspace) settleMove() error {
	last := k.archive.Last()
	if last <= k.mover.done.Load() {
		return nil
	}
	view, err := k.archive.View()
	if err != nil {
		return err
	}
	var out effects
	err = view.Each(archive.Start(last), func(archive.Space, uint64) bool { return true }, func(r *archive.Record) bool {
		n := k.Space(r.Namespace)
		hash, shard := n.route(r.Key)
		if t := n.shards[shard].tables[r.DB]; t.find(hash, r.Key) >= 0 {
			t.void(r.Key)
			out.onKey(n, r.DB, effectVoid, r.Key)
		}
		return true
	})
	if err := errors.Join(err, view.Close()); err != nil {
		return err
	}
	k.mover.done.Store(last)
	out.batches(&k.mover)
	k.append(&out)
	return nil
}

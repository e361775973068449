package embedded

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// A snapshot saves the keyspace as it was at one instant, while traffic goes on.
//
// At the cut every table flips its epoch, which marks all its entries as
// unsaved. A walk then saves them a page at a time, and a write that gets to an
// unsaved entry first saves it before changing it. The snapshot therefore holds
// exactly the effects before the cut, and none is applied twice.
type snapshot struct {
	now    int64
	spaces []*Namespace
	tables []lockedTable

	maxHeld int

	mu      sync.Mutex // taken after the locks of shards
	out     effects
	largest int   // the largest entry in out, which alone never counts as too much
	err     error // why nothing more is saved
}

type lockedTable struct {
	lock  *sync.Mutex
	table *table
}

// Snapshot replaces the journal so far with the state that it leads to. It
// happens by itself as the journal grows.
func (k *Keyspace) Snapshot(ctx context.Context) error { return k.snapshot(ctx, nil) }

func (k *Keyspace) snapshot(ctx context.Context, pace *pacer) error {
	if k.journal == nil {
		return nil
	}
	if err := k.beginSnapshot(ctx); err != nil {
		return err
	}
	defer k.endSnapshot()
	var file *journal.Snapshot
	s := k.cut(math.MaxInt, func() { file = k.journal.Cut() })
	if err := s.walk(pace, func(ops []byte) error { return file.Write(ctx, ops) }); err != nil {
		file.Abort()
		return err
	}
	return file.Commit(ctx)
}

// beginSnapshot waits until no other snapshot or backup is under way.
func (k *Keyspace) beginSnapshot(ctx context.Context) error {
	select {
	case k.snapshotting <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if k.closed.Load() {
		k.endSnapshot()
		return errClosed
	}
	return nil
}

func (k *Keyspace) endSnapshot() { <-k.snapshotting }

// cut stops every writer for as long as it takes to call at and flip the epochs.
// The snapshot is given up if more than maxHeld bytes wait to be written.
func (k *Keyspace) cut(maxHeld int, at func()) *snapshot {
	k.registry.Lock()
	defer k.registry.Unlock()
	s := &snapshot{spaces: k.spaces(), maxHeld: maxHeld}
	for _, n := range s.spaces {
		n.lock(allShards)
	}
	at()
	s.now = k.clock.now()
	s.out.clock(s.now, k.clock.measureSkew())
	k.tokens.mu.Lock()
	s.out.ceiling(k.tokens.ceiling)
	k.tokens.mu.Unlock()
	s.out.batches(&k.mover)

	for _, n := range s.spaces {
		for db := range n.floors {
			if floor := n.floors[db].Load(); floor != 0 {
				s.out.purge(n, db, floor)
			}
		}
	}
	// These come before any shard is unlocked, as a write then adds to s.out.
	for t := range k.tables {
		for key := range t.voids {
			s.out.onKey(t.space, t.db, effectVoid, []byte(key))
		}
	}
	for _, n := range s.spaces {
		for sh := range n.each(allShards) {
			for _, t := range sh.tables {
				if t != nil {
					t.epoch, t.saver = t.epoch^epoch, s
					s.tables = append(s.tables, lockedTable{&sh.mu, t})
				}
			}
			sh.mu.Unlock()
		}
	}
	return s
}

// save adds an entry to the snapshot, unless it is there or newer than the cut.
func (s *snapshot) save(t *table, pos int) {
	e := t.at(pos)
	if e.flags&epoch == t.epoch {
		return
	}
	e.flags ^= epoch
	if e.expired(s.now) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.out.buf)
	if before-s.largest > s.maxHeld {
		s.err, s.out.buf = errTooSlow, nil
	}
	if s.err != nil {
		return
	}
	s.out.put(t.space, t.db, e.key(), e.value())
	if object := t.object(pos); object != nil {
		s.out.buf = slices.Grow(s.out.buf, int(object.Size())) // growing by steps would hold the shard several times as long
		object.Save(func(effect []byte) { s.out.patch(t.space, t.db, e.key(), effect) })
	}
	s.largest = max(s.largest, len(s.out.buf)-before)
}

const snapshotFrame = 256 << 10

// walk hands write the snapshot in pieces. After an error it still visits every
// entry, to leave none in the old epoch.
func (s *snapshot) walk(pace *pacer, write func(ops []byte) error) (err error) {
	var ready []byte
	emit := func(atLeast int) {
		s.mu.Lock()
		s.err = cmp.Or(s.err, err)
		err = s.err
		enough := len(s.out.buf) >= atLeast
		if enough {
			ready, s.out.buf, s.largest = s.out.buf, ready, 0
			s.out.reset()
		}
		s.mu.Unlock()
		if enough && err == nil {
			err = write(ready)
		}
	}
	for _, lt := range s.tables {
		for below := math.MaxInt; below > 0; emit(snapshotFrame) {
			if below = s.step(lt, below); err == nil && pace.due() {
				pace.pause()
			}
		}
	}
	for _, n := range s.spaces {
		n.saveStamps(&s.out) // replaying a stamp twice does no harm
		emit(snapshotFrame)
	}
	emit(1)
	return err
}

// step saves some entries below a position, and returns where to go on.
func (s *snapshot) step(lt lockedTable, below int) int {
	lt.lock.Lock()
	defer lt.lock.Unlock()
	t := lt.table
	pos, size := min(below, t.count), uint32(0)
	for stop := max(pos-pageSize, 0); pos > stop && size < snapshotFrame; {
		pos--
		size += t.at(pos).size
		s.save(t, pos)
	}
	if pos == 0 {
		t.saver = nil
	}
	return pos
}

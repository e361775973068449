package embedded

import (
	"maps"
	"time"
)

const (
	// tick is how often lazy writes go to disk and expired keys are swept.
	tick = 250 * time.Millisecond

	// sweepDelay, in milliseconds, lets expired keys gather, so that a page is
	// looked through once a second at most and a busy counter that expires
	// between requests keeps its memory.
	sweepDelay = 1000

	// idleMarks is how many ticks may pass without the time being journalled.
	// After a crash the clock cannot start earlier than that time.
	idleMarks = 40
)

func (k *Keyspace) every(interval time.Duration, work func()) {
	k.workers.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				work()
			case <-k.closing.Done():
				return
			}
		}
	})
}

// flush sends the coalesced writes and the time on their way to disk. While
// the disk refuses writes they stay where they are, which takes no memory.
func (k *Keyspace) flush() {
	if k.journal.Err() == nil {
		k.drain()
		expired := k.expired.Load()
		k.unmarked++
		jumped := k.clock.measureSkew() != k.markedSkew
		if jumped || k.journal.Appended() != k.marked || expired != k.markedExpired || k.unmarked >= idleMarks {
			k.markTime()
			k.markedExpired = expired
		}
	}
	k.journal.Flush()
}

func (k *Keyspace) drain() {
	out := &k.drained
	for _, n := range k.spaces() {
		for i := range shardCount {
			locked := n.lockWhole(1 << i)
			n.journalCoalesced(locked, out)
			n.unlock(locked)
		}
	}
}

func (k *Keyspace) markTime() {
	var out effects
	k.markedSkew = k.clock.measureSkew()
	out.clock(k.clock.now(), k.markedSkew)
	k.marked, k.unmarked = k.journal.Append(out.buf), 0
}

func (k *Keyspace) snapshotIfDue() {
	// Records that are about to move to disk are not worth saving.
	if !k.journal.WantsSnapshot() || k.usage.behind(0) > 0 && !k.overdue() {
		return
	}
	start := time.Now()
	if err := k.snapshot(k.closing, newPacer()); err == nil {
		k.logger.Debug("wrote a snapshot", "bytes", k.journal.Size(), "took", time.Since(start))
	} else if k.closing.Err() == nil {
		k.logger.Error("could not write a snapshot; the journal still holds everything", "error", err)
	}
}

// sweep frees what has expired, in steps short enough that no request notices.
func (k *Keyspace) sweep() {
	now, pace := k.clock.now(), newPacer()
	for _, n := range k.spaces() {
		for s := range n.each(allShards) {
			k.sweepShard(s, now, pace)
			n.sweepLoans(s, now)
		}
		for n.sweepStamps(now) {
		}
	}
}

func (k *Keyspace) sweepShard(s *shard, now int64, pace *pacer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.most.note(len(s.claims))
	maps.DeleteFunc(s.claims, func(_ keyID, c claim) bool { return now >= c.until })
	shrink(&s.claims, &s.most)
	if len(s.unsynced) > 0 {
		s.pruneUnsynced(k.synced())
	}
	s.unstick()

	// A dirty entry is kept for the next flush, unless there will be none.
	keepDirty := k.Health() == nil
	for db, t := range s.tables {
		if t == nil || t.space.aside.Load() != nil { // a script's clock stands still
			continue
		}
		for page := len(t.pages) - 1; page >= 0 && s.tables[db] == t; page = min(page, len(t.pages)) - 1 {
			if t.soonest[page] > now-sweepDelay {
				continue
			}
			k.expired.Add(t.sweepPage(page, now, keepDirty))
			if pace.due() && k.closing.Err() == nil {
				s.mu.Unlock()
				pace.pause()
				s.mu.Lock()
			}
		}
		if !keepDirty && len(t.dirty) > 2*t.count {
			t.relistDirty()
		}
		if len(t.dirty) == 0 && cap(t.dirty) > max(2*t.count, pageSize) {
			t.dirty = nil
		}
		shrink(&t.objects, &t.most)
		shrink(&t.held, &t.mostHeld)
	}
}

func (t *table) sweepPage(page int, now int64, keepDirty bool) (removed int64) {
	t.soonest[page] = never
	first, end := t.span(page)
	for pos := end - 1; pos >= first; pos-- {
		switch e := t.at(pos); {
		case e.expired(now) && (!keepDirty || e.flags&dirty == 0):
			t.remove(pos)
			removed++
		case e.expires != 0:
			t.soonest[page] = min(t.soonest[page], e.expires)
		}
	}
	return removed
}

// relistDirty forgets the positions that dirty entries have left.
func (t *table) relistDirty() {
	t.dirty = t.dirty[:0]
	for pos := range t.count {
		if t.at(pos).flags&dirty != 0 {
			t.dirty = append(t.dirty, int32(pos))
		}
	}
}

// A peak is the most that a map has held, which is what it has memory for.
type peak int

func (p *peak) note(size int) { *p = max(*p, peak(size)) }

// shrink replaces a map that has lost most of its entries, and reports whether
// it did.
func shrink[K comparable, V any](m *map[K]V, most *peak) bool {
	if *most < pageSize || len(*m) > int(*most)/8 {
		return false
	}
	small := make(map[K]V, len(*m))
	maps.Copy(small, *m)
	*m, *most = small, peak(len(small))
	return true
}

package archive

import (
	"cmp"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// A Batch is one change to the records.
type Batch struct {
	Number  uint64   // greater than the last
	Now     int64    // by which records are grouped by the life they have left
	Deleted []Record // of which only the space and key count, each once
	Added   []Record // each key once; they replace the deleted and any others
}

// Add stores a batch, durably and whole. After an error the same batch may be
// added again. It reorders b.Added.
func (a *Archive) Add(b *Batch) error {
	e, err := a.newEdit()
	if err != nil {
		return err
	}
	defer e.discard()
	if e.last >= b.Number { // the attempt that failed took effect
		a.filter.add(b.Added)
		return nil
	}
	a.awaitCompaction()
	a.renewFilter()
	e.last, e.arena = b.Number, make([]byte, 0, 160*len(b.Added))
	e.changes = make([]change, 0, 2*(len(b.Added)+len(b.Deleted))+64)
	gone := map[Location]bool{}
	for _, records := range [][]Record{b.Deleted, b.Added} {
		for i := range records {
			if err := e.supersede(&records[i], gone); err != nil {
				return err
			}
		}
	}
	slices.SortFunc(b.Added, func(x, y Record) int {
		if x.Space != y.Space {
			return cmp.Or(cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.DB, y.DB))
		}
		return cmp.Compare(due(x.Expires), due(y.Expires))
	})
	for at, rest := Start(b.Number), b.Added; len(rest) > 0; {
		n := runLength(rest, b.Now)
		if err := e.addRun(at, rest[:n]); err != nil {
			return err
		}
		at, rest = at+Location(n), rest[n:]
	}
	a.filter.add(b.Added)
	return e.commit()
}

// maxOverlap is how many tables of the index may await compaction. Each makes
// reads slower.
const maxOverlap = 16

// awaitCompaction holds a batch back for a while, if the index has fallen behind.
func (a *Archive) awaitCompaction() {
	for range 200 {
		if a.engine.Metrics().Levels[0].Sublevels < maxOverlap || !timing.Sleep(a.life, 10*time.Millisecond) {
			return
		}
	}
}

// supersede takes the record that r's key has, if any, out of the indexes. Its
// bytes stay in their run.
func (e *edit) supersede(r *Record, gone map[Location]bool) error {
	if !e.archive.MayHold(r.Space, r.Key) {
		return nil
	}
	old, found, err := e.archive.locate(r.Space, r.Key)
	if !found || gone[old.at] {
		return err
	}
	runs := e.from(old.at)
	if len(runs) == 0 || runs[0].start > old.at {
		return e.archive.damage(codec.ErrMalformed)
	}
	gone[old.at] = true
	runs[0].live--
	e.setRun(&runs[0])
	e.set(old.at.key(e.arena, supersededTag), noValue)
	e.unindex(r, old.at)
	return nil
}

func (e *edit) unindex(r *Record, at Location) {
	e.delete(indexKey(e.arena, r.Space, r.Key))
	e.setClient(r.Key, at, nil)
}

// runLength returns how many of the sorted records make the next run. Its table
// outlives the first of them by a quarter of that one's life and a minute at most.
func runLength(records []Record, now int64) int {
	first := &records[0]
	slack := max(due(first.Expires)-now, 0)/4 + time.Minute.Milliseconds()
	for i := range records {
		if r := &records[i]; r.Space != first.Space || due(r.Expires)-due(first.Expires) > slack {
			return i
		}
	}
	return len(records)
}

func (e *edit) addRun(start Location, records []Record) error {
	r := run{
		Space: records[0].Space, start: start, next: start, end: start + Location(len(records)),
		due: due(records[0].Expires), live: int64(len(records)),
	}
	e.runs = append(e.runs, r)
	e.setRun(&r)
	opts := e.tableOptions()
	opts.FilterPolicy, opts.Compression = nil, sstable.SnappyCompression
	return e.writeTable(opts, func(w *sstable.Writer) error {
		var key, value []byte
		for i := range records {
			r, at := &records[i], start+Location(i)
			key, value = at.key(key[:0], recordTag), r.append(value[:0])
			if err := w.Set(key, value); err != nil {
				return err
			}
			e.set(indexKey(e.arena, r.Space, r.Key), indexEntry{at, r.Expires}.append)
			e.setClient(r.Key, at, noValue)
			e.charge(r, 1)
		}
		return nil
	})
}

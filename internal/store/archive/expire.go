package archive

import (
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Floors returns the first batch that counts in a space. Those before it were
// flushed.
type Floors func(Space) uint64

// Due returns the runs that have records to remove, for [Archive.Expire].
func (a *Archive) Due(now int64, floors Floors) (runs []Location) {
	for _, r := range a.contents.Load().runs {
		if r.due <= now || r.start.Batch() < floors(r.Space) {
			runs = append(runs, r.start)
		}
	}
	return runs
}

// Expire removes the records of a run that have expired or were flushed, and
// returns how many had expired. With the last of them it drops the run's table.
func (a *Archive) Expire(start Location, now int64, floors Floors) (expired int64, err error) {
	e, err := a.newEdit()
	if err != nil {
		return 0, err
	}
	defer e.discard()
	runs := e.from(start)
	if len(runs) == 0 || runs[0].start != start {
		return 0, nil
	}
	r := &runs[0]
	flushed := start.Batch() < floors(r.Space)
	v, err := a.View()
	if err != nil {
		return 0, err
	}
	err = v.walk(*r, r.next, func(record *Record, superseded bool) bool {
		if r.due = due(record.Expires); r.due > now && !flushed {
			return false
		}
		if superseded {
			e.delete(record.At.key(e.arena, supersededTag))
		} else {
			e.unindex(record, record.At)
			r.live--
			if !flushed {
				expired++
			}
		}
		e.charge(record, -1)
		r.next++
		return true
	})
	if err := errors.Join(err, v.Close()); err != nil {
		return 0, err
	}
	if r.next < r.end {
		e.setRun(r)
	} else {
		e.delete(start.key(e.arena, runTag))
		e.dropped = pebble.KeyRange{Start: start.key(nil, recordTag), End: r.end.key(nil, recordTag)}
		e.runs = slices.DeleteFunc(e.runs, func(r run) bool { return r.start == start })
	}
	if err := e.commit(); err != nil {
		return 0, err
	}
	if len(e.runs) == 0 {
		return expired, a.dropIndex()
	}
	return expired, nil
}

// dropIndex gives back the disk of an index that holds only deletions. No write
// may come that would have it compacted.
func (a *Archive) dropIndex() error {
	if err := a.engine.Excise(a.life, pebble.KeyRange{Start: []byte{clientTag}, End: []byte{totalsTag}}); err != nil {
		return err
	}
	return a.engine.Compact(a.life, []byte{totalsTag}, []byte{recordTag}, false) // these share its tables
}

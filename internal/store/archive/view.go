package archive

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// A View is the records at one instant. It keeps their files until it is closed,
// and whoever holds one must not call the archive.
type View struct {
	*contents
	archive *Archive
	it      *pebble.Iterator // nil if there is no database

	// Damaged, if set, hears of records that cannot be read, and they are skipped.
	Damaged func(err error, records int)
}

// View returns the records as they are now.
func (a *Archive) View() (v *View, err error) {
	a.committing.RLock()
	defer a.committing.RUnlock()
	a.using.RLock()
	v = &View{contents: a.contents.Load(), archive: a}
	if a.closed {
		err = errClosed
	} else if a.engine != nil {
		v.it, err = a.engine.NewIter(nil)
	}
	if err != nil {
		a.using.RUnlock()
		return nil, err
	}
	return v, nil
}

// Close ends the view.
func (v *View) Close() error {
	defer v.archive.using.RUnlock()
	if v.it == nil {
		return nil
	}
	return v.it.Close()
}

// scan visits the entries from one key up to another, until visit returns false.
func (v *View) scan(from, to []byte, visit func(key, value []byte) (more bool, err error)) error {
	if v.it == nil || bytes.Compare(from, to) >= 0 {
		return nil
	}
	it, err := v.it.Clone(pebble.CloneOptions{IterOptions: &pebble.IterOptions{LowerBound: from, UpperBound: to}})
	if err != nil {
		return err
	}
	for more := it.First(); more; more = more && err == nil && it.Next() {
		more, err = visit(it.Key(), it.Value())
	}
	if closeErr := it.Close(); err == nil {
		err = closeErr
	}
	return v.archive.describe(err)
}

// walk visits the records of a run from a location on, until visit returns false.
func (v *View) walk(r run, from Location, visit func(r *Record, superseded bool) bool) error {
	superseded := map[Location]bool{}
	err := v.scan(from.key(nil, supersededTag), r.end.key(nil, supersededTag), func(key, _ []byte) (bool, error) {
		superseded[locationIn(key)] = true
		return true, nil
	})
	if err != nil && v.Damaged == nil {
		return err
	} else if err != nil {
		v.Damaged(err, 0)
	}
	var record Record
	var damage error
	lost := 0
	for more := true; more && from < r.end; {
		err := v.scan(from.key(nil, recordTag), r.end.key(nil, recordTag), func(key, value []byte) (bool, error) {
			if locationIn(key) != from {
				return false, nil
			}
			if err := record.read(from, value); err != nil {
				return false, err
			}
			more = visit(&record, superseded[from])
			from++
			return more, nil
		})
		if !more || from == r.end {
			break
		}
		if err == nil {
			err = v.archive.damage(fmt.Errorf("a record of batch %d is missing", from.Batch()))
		}
		if v.Damaged == nil {
			return err
		}
		damage, lost, from = err, lost+1, from+1
	}
	if damage != nil {
		v.Damaged(damage, lost)
	}
	return nil
}

// Each visits the records from a location on, until visit returns false. It leaves
// out the spaces and batches that want refuses, but not what has expired. A record
// is valid only during its visit.
func (v *View) Each(from Location, want func(space Space, batch uint64) bool, visit func(*Record) bool) error {
	more := true
	for _, r := range v.from(from) {
		if r.live == 0 || !want(r.Space, r.start.Batch()) {
			continue
		}
		err := v.walk(r, max(from, r.next), func(r *Record, superseded bool) bool {
			more = superseded || visit(r)
			return more
		})
		if err != nil || !more {
			return err
		}
	}
	return nil
}

// CheckIndex reads all but the records, which checks it.
func (v *View) CheckIndex() error {
	return v.scan([]byte{0}, []byte{recordTag}, func(_, _ []byte) (bool, error) { return true, nil })
}

// A Selection is the records of a space that count at a time.
type Selection struct {
	Space
	Floor uint64
	Now   int64
}

func (s Selection) has(at Location, expires int64) bool {
	return at >= Start(s.Floor) && s.Now < due(expires)
}

// Keys visits in order the keys with a prefix, from one on, until visit returns false.
func (v *View) Keys(s Selection, prefix, from []byte, visit func(key []byte) bool) error {
	if bytes.Compare(from, prefix) < 0 {
		from = prefix
	}
	head := len(indexKey(nil, s.Space, nil))
	return v.scan(indexKey(nil, s.Space, from), after(indexKey(nil, s.Space, prefix)), func(key, value []byte) (bool, error) {
		entry, err := readIndexEntry(value)
		return err == nil && (!s.has(entry.at, entry.expires) || visit(key[head:])), err
	})
}

// KeysOfClient visits the keys that end in a client's key, and perhaps a few others.
func (v *View) KeysOfClient(s Selection, clientKey []byte, visit func(key []byte)) error {
	prefix := clientPrefix(nil, clientKey)
	var r Record
	var failure error
	err := v.scan(prefix, after(prefix), func(key, _ []byte) (bool, error) {
		at := locationIn(key)
		failure = v.scan(at.key(nil, recordTag), (at+1).key(nil, recordTag), func(_, value []byte) (bool, error) {
			err := r.read(at, value)
			if err == nil && r.Space == s.Space && s.has(at, r.Expires) {
				visit(r.Key)
			}
			return false, err
		})
		return failure == nil, nil
	})
	return errors.Join(err, failure)
}

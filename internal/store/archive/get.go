package archive

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/penstock-gateway/penstock/internal/base/codec"
)

// Get returns the record of a key, which may have expired. Its location is zero
// if there is none.
func (a *Archive) Get(space Space, key []byte) (r Record, err error) {
	for lost := Location(0); ; {
		entry, found, err := a.locate(space, key)
		if !found {
			return r, err
		}
		if entry.at == lost {
			return r, a.damage(codec.ErrMalformed)
		}
		r.Space = space
		found, err = a.read(entry.at.key(nil, recordTag), func(data []byte) error { return r.read(entry.at, bytes.Clone(data)) })
		if found || err != nil {
			return r, err
		}
		lost = entry.at // its run may have been dropped between the two reads
	}
}

func (a *Archive) locate(space Space, key []byte) (entry indexEntry, found bool, err error) {
	found, err = a.read(indexKey(make([]byte, 0, len(key)+32), space, key), func(data []byte) (err error) {
		entry, err = readIndexEntry(data)
		return err
	})
	return entry, found, err
}

func (a *Archive) read(key []byte, use func(data []byte) error) (found bool, err error) {
	a.using.RLock()
	defer a.using.RUnlock()
	if a.closed {
		return false, errClosed
	} else if a.engine == nil {
		return false, nil
	}
	data, closer, err := a.engine.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return false, nil
	} else if err == nil {
		err = errors.Join(use(data), closer.Close())
	}
	return err == nil, a.describe(err)
}

// Holds reports whether a space has had records since a batch, and still has some.
func (a *Archive) Holds(space Space, floor uint64) bool {
	for _, r := range a.contents.Load().from(Start(floor)) {
		if r.Space == space && r.live > 0 {
			return true
		}
	}
	return false
}

// Count returns how many records of a space there are since a batch, without
// those of the keys that except returns. That is told the last batch.
func (a *Archive) Count(space Space, floor uint64, except func(last uint64) (keys []string)) (count int64, err error) {
	a.committing.RLock()
	defer a.committing.RUnlock()
	c := a.contents.Load()
	for _, r := range c.from(Start(floor)) {
		if r.Space == space {
			count += r.live
		}
	}
	for _, key := range except(c.last) {
		switch entry, found, err := a.locate(space, []byte(key)); {
		case err != nil:
			return 0, err
		case found && entry.at >= Start(floor):
			count--
		}
	}
	return count, nil
}

// Namespaces returns those that have records, some perhaps more than once.
func (a *Archive) Namespaces() (names []string) {
	for _, r := range a.contents.Load().runs {
		names = append(names, r.Namespace)
	}
	return names
}

package archive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// An edit is a change to the archive that takes effect whole or not at all.
type edit struct {
	*contents // as they will be
	archive   *Archive

	arena   []byte
	changes []change // to all but the records
	tables  []string
	dropped pebble.KeyRange
}

// A change is a key and then its value in the arena. Without a value it deletes.
type change struct {
	rank            uint64 // see [edit.sortChanges]
	key, value, end uint32
	deletes         bool
}

func (a *Archive) newEdit() (*edit, error) {
	if err := a.makeWritable(); err != nil {
		return nil, err
	}
	return &edit{contents: a.contents.Load().clone(), archive: a}, nil
}

// set takes the arena with a key appended, and a function that appends the value.
func (e *edit) set(withKey []byte, value func([]byte) []byte) {
	c := change{key: uint32(len(e.arena)), value: uint32(len(withKey)), deletes: value == nil}
	if e.arena = withKey; value != nil {
		e.arena = value(withKey)
	}
	c.end = uint32(len(e.arena))
	e.changes = append(e.changes, c)
}

func (e *edit) delete(withKey []byte) { e.set(withKey, nil) }

func noValue(buf []byte) []byte { return buf }

// setClient sets or deletes the entry that finds a record by its client's key.
func (e *edit) setClient(key []byte, at Location, value func([]byte) []byte) {
	if own := backend.ClientKey(key); len(own) > 0 {
		e.set(binary.BigEndian.AppendUint64(clientPrefix(e.arena, own), uint64(at)), value)
	}
}

func (e *edit) setRun(r *run) { e.set(r.start.key(e.arena, runTag), r.append) }

// writeTable writes a file for the next commit to take in.
func (e *edit) writeTable(opts sstable.WriterOptions, fill func(*sstable.Writer) error) error {
	// Pebble removes files with such a name when it opens.
	name := fmt.Sprintf("temporary.%06d"+draftExt, 1<<30+len(e.tables))
	f, err := e.archive.engine.files.Create(name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	e.tables = append(e.tables, name)
	w := sstable.NewWriter(objstorageprovider.NewFileWritable(f), opts)
	return errors.Join(fill(w), w.Close())
}

func (e *edit) tableOptions() sstable.WriterOptions {
	return e.archive.engine.opts.MakeWriterOptions(0, e.archive.engine.TableFormat())
}

func (e *edit) key(c change) []byte { return e.arena[c.key:c.value] }

// sortChanges sorts by key, and then by age. A rank is a key's tag and the first
// bytes in which keys with that tag differ, so most comparisons read no key.
func (e *edit) sortChanges() {
	var common [256][]byte
	for _, c := range e.changes {
		key := e.key(c)
		prefix := &common[key[0]]
		if *prefix == nil {
			*prefix = key
		}
		for !bytes.HasPrefix(key, *prefix) {
			*prefix = (*prefix)[:len(*prefix)-1]
		}
	}
	for i, c := range e.changes {
		key := e.key(c)
		rank := [8]byte{key[0]}
		copy(rank[1:], key[len(common[key[0]]):])
		e.changes[i].rank = binary.BigEndian.Uint64(rank[:])
	}
	slices.SortFunc(e.changes, func(a, b change) int {
		if a.rank != b.rank {
			return cmp.Compare(a.rank, b.rank)
		}
		return cmp.Or(bytes.Compare(e.key(a), e.key(b)), cmp.Compare(a.key, b.key))
	})
}

// writeChanges writes the last change to each key.
func (e *edit) writeChanges(w *sstable.Writer) (err error) {
	e.sortChanges()
	for i, c := range e.changes {
		switch {
		case i+1 < len(e.changes) && c.rank == e.changes[i+1].rank && bytes.Equal(e.key(c), e.key(e.changes[i+1])):
		case c.deletes:
			err = w.Delete(e.key(c))
		default:
			err = w.Set(e.key(c), e.arena[c.value:c.end])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// commit makes the edit durable. If it fails, the edit may still have been made:
// the next one starts from what the disk holds.
func (e *edit) commit() error {
	a := e.archive
	e.set(append(e.arena, totalsTag), e.appendTotals)
	if err := e.writeTable(e.tableOptions(), e.writeChanges); err != nil {
		return err
	}
	a.committing.Lock()
	defer a.committing.Unlock()
	var err error
	if e.dropped.Valid() {
		_, err = a.engine.IngestAndExcise(context.Background(), e.tables, nil, nil, e.dropped)
	} else {
		err = a.engine.Ingest(context.Background(), e.tables)
	}
	if err == nil {
		e.tables = nil
		a.publish(e.contents)
	}
	return err
}

// discard frees the space of an edit that was not committed.
func (e *edit) discard() {
	for _, name := range e.tables {
		_ = e.archive.engine.files.Remove(name) // or else the next opening does
	}
}

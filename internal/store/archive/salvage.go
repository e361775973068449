package archive

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"

	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// Salvage reads the records straight from the tables in dir, for an archive that
// does not open. It visits them a table at a time, oldest first, and calls next
// after each table with what ended it early, if anything. Without the index it
// also meets records that were deleted, or replaced by one in a later table.
func Salvage(dir journal.Dir, visit func(*Record) bool, next func(damage error)) error {
	names, err := list(dir)
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	more := true
	for _, name := range names {
		if path.Ext(name) != tableExt || !more {
			continue
		}
		err := readTable(&files{dir: dir}, name, func(r *Record) bool {
			more = visit(r)
			return more
		})
		if err != nil {
			err = &journal.DamageError{Path: dir.Path(fileName(name)), Offset: journal.Somewhere, Reason: err.Error()}
		}
		next(err)
	}
	return err
}

func readTable(f *files, name string, visit func(*Record) bool) error {
	file, err := f.Open(name)
	if err != nil {
		return err
	}
	readable, err := sstable.NewSimpleReadable(file)
	if err != nil {
		return errors.Join(err, file.Close())
	}
	table, err := sstable.NewReader(context.Background(), readable, pebble.DefaultOptions().MakeReaderOptions())
	if err != nil {
		return errors.Join(err, readable.Close())
	}
	defer table.Close()
	it, err := table.NewIter(sstable.NoTransforms, nil, nil, sstable.AssertNoBlobHandles)
	if err != nil {
		return err
	}
	var r Record
	for kv := it.SeekGE([]byte{recordTag}, 0); kv != nil; kv = it.Next() {
		value, _, err := kv.Value(nil)
		if err == nil {
			err = r.read(locationIn(kv.K.UserKey), value)
		}
		if err != nil || !visit(&r) {
			return errors.Join(err, it.Close())
		}
	}
	return it.Close()
}

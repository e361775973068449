package collection

import "slices"

// smallTable is the size up to which a table has no index. It is searched in
// line and keeps insertion order, as Redis's small encodings do.
const smallTable = 128

// A table maps strings to values. Its rows are dense, so a random one takes
// constant time, and a row only ever moves to a lower position, which is what
// makes a plain position a safe cursor.
type table[V any] struct {
	rows  []row[V]
	index map[string]int // nil while the table is small
}

// The value comes first: an empty one at the end would be padded.
type row[V any] struct {
	value V
	key   string
}

// find returns the position of key, or -1.
func find[V any, T text](t *table[V], key T) int {
	if t.index != nil {
		if i, ok := t.index[string(key)]; ok {
			return i
		}
		return -1
	}
	for i := range t.rows {
		if t.rows[i].key == string(key) {
			return i
		}
	}
	return -1
}

// add appends a row whose key is not in the table.
func (t *table[V]) add(key string, value V) {
	t.rows = append(t.rows, row[V]{value, key})
	if t.index != nil {
		t.index[key] = len(t.rows) - 1
	} else if len(t.rows) > smallTable {
		t.reindex()
	}
}

func (t *table[V]) removeAt(i int) {
	if t.index == nil {
		t.rows = slices.Delete(t.rows, i, i+1)
		return
	}
	last := len(t.rows) - 1
	gone := t.rows[i].key
	t.rows[i] = t.rows[last]
	t.index[t.rows[i].key] = i
	delete(t.index, gone)
	t.rows = slices.Delete(t.rows, last, last+1)

	// Neither slices nor maps give memory back by themselves.
	if len(t.rows) < cap(t.rows)/4 {
		t.rows = slices.Clone(t.rows)
		t.reindex()
	}
}

func (t *table[V]) reindex() {
	if len(t.rows) <= smallTable {
		t.index = nil
		return
	}
	t.index = make(map[string]int, len(t.rows))
	for i := range t.rows {
		t.index[t.rows[i].key] = i
	}
}

// Page says which positions one call of HSCAN, SSCAN or ZSCAN visits in a
// collection of the given length: from up to but not including to. The next
// cursor is from, and zero both starts and ends a scan.
//
// Pages run from the last position down. An element that has not been visited
// lies below the cursor and can only move further down, so it is never missed.
// A small collection comes whole, as in Redis.
func Page(length int, cursor uint64, count int) (from, to int) {
	if length <= smallTable {
		return 0, length
	}
	to = length
	if cursor != 0 && cursor < uint64(length) {
		to = int(cursor)
	}
	return max(to-count, 0), to
}

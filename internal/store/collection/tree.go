package collection

import (
	"iter"

	"github.com/tidwall/btree"
)

// newTree returns a tree without locks: the keyspace's own cover it.
func newTree[T any](less func(a, b T) bool) *btree.BTreeG[T] {
	return btree.NewBTreeGOptions(less, btree.Options{NoLocks: true})
}

// all yields a tree's items in order.
func all[T any](tree *btree.BTreeG[T]) iter.Seq[T] { return tree.Scan }

// ascend yields a tree's items from pivot on.
func ascend[T any](tree *btree.BTreeG[T], pivot T) iter.Seq[T] {
	return func(yield func(T) bool) { tree.Ascend(pivot, yield) }
}

// descend yields a tree's items from pivot back.
func descend[T any](tree *btree.BTreeG[T], pivot T) iter.Seq[T] {
	return func(yield func(T) bool) { tree.Descend(pivot, yield) }
}

// merge walks a sequence and the successive values of next side by side, and
// yields whichever of the two comes first.
func merge[T any](seq iter.Seq[T], next func() (T, bool), first func(a, b T) bool) iter.Seq[T] {
	return func(yield func(T) bool) {
		other, more := next()
		for item := range seq {
			for ; more && first(other, item); other, more = next() {
				if !yield(other) {
					return
				}
			}
			if !yield(item) {
				return
			}
		}
		for more && yield(other) {
			other, more = next()
		}
	}
}

// stepper returns a function that gives a tree's items one at a time, from
// pivot on, or from pivot back if reverse is set.
func stepper[T any](tree *btree.BTreeG[T], pivot T, reverse bool) func() (T, bool) {
	it := tree.Iter()
	more := it.Seek(pivot)
	switch {
	case reverse && !more:
		more = it.Last()
	case reverse && tree.Less(pivot, it.Item()):
		more = it.Prev()
	}
	return func() (item T, ok bool) {
		if !more {
			return item, false
		}
		if item = it.Item(); reverse {
			more = it.Prev()
		} else {
			more = it.Next()
		}
		return item, true
	}
}

package collection

import (
	"iter"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	itemOverhead = 32 // a slot, the ring's spare room and the allocator's rounding
	smallestRing = 4
)

// An End is one end of a list.
type End bool

// The ends of a list.
const (
	Front End = true
	Back  End = false
)

// A List is a sequence that is quick at both ends. A nil List reads as an
// empty one.
type List struct {
	ring   []string // its length is a power of two
	head   int
	length int
	size   int64
}

// Push adds an item at one end of a list.
func Push[T text](e Effect, end End, item T) Effect {
	if end == Front {
		return codec.AppendBytes(e.step(stepPushFront), item)
	}
	return codec.AppendBytes(e.step(stepPushBack), item)
}

// TrimList drops so many items from the front and the back of a list.
func TrimList(e Effect, front, back int) Effect {
	return e.step(stepTrimList).int(int64(front)).int(int64(back))
}

// Pop drops n items from one end of a list.
func Pop(e Effect, end End, n int) Effect {
	if end == Front {
		return TrimList(e, n, 0)
	}
	return TrimList(e, 0, n)
}

// ReplaceAt overwrites the item at an index.
func ReplaceAt(e Effect, index int, item []byte) Effect {
	return codec.AppendBytes(e.step(stepReplaceAt).int(int64(index)), item)
}

// InsertAt puts an item before the one at an index, or last if index is Len.
func InsertAt(e Effect, index int, item []byte) Effect {
	return codec.AppendBytes(e.step(stepInsertAt).int(int64(index)), item)
}

// RemoveItem removes the n copies of an item that are nearest to one end.
func RemoveItem(e Effect, end End, n int, item []byte) Effect {
	if end == Back {
		n = -n
	}
	return codec.AppendBytes(e.step(stepRemoveItem).int(int64(n)), item)
}

// Kind implements [Collection].
func (l *List) Kind() backend.Kind { return backend.List }

// Len returns the number of items.
func (l *List) Len() int {
	if l == nil {
		return 0
	}
	return l.length
}

// At returns the item at an index below Len.
func (l *List) At(i int) string { return *l.slot(Front, i) }

// From returns the item that is i places from an end.
func (l *List) From(end End, i int) string { return *l.slot(end, i) }

// Find yields the indexes of an item among the reach items nearest to an end,
// starting from that end.
func (l *List) Find(end End, item []byte, reach int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range min(reach, l.Len()) {
			if end == Back {
				i = l.length - 1 - i
			}
			if l.At(i) == string(item) && !yield(i) {
				return
			}
		}
	}
}

func (l *List) slot(end End, i int) *string {
	if end == Back {
		i = l.length - 1 - i
	}
	return &l.ring[(l.head+i)&(len(l.ring)-1)]
}

// Apply implements [Object].
func (l *List) Apply(effect []byte) error {
	for r := codec.NewReader(effect); r.More(); {
		if step := r.Byte(); !l.apply(step, &r) {
			return malformed(step)
		}
	}
	if len(l.ring) > smallestRing && l.length < len(l.ring)/4 {
		l.resize(l.length * 2)
	}
	return nil
}

func (l *List) apply(step byte, r *codec.Reader) bool {
	length := int64(l.length)
	if step == stepTrimList {
		front, back := r.Int(), r.Int()
		if r.Err() != nil || front < 0 || back < 0 || front > length-back {
			return false
		}
		l.drop(Front, int(front))
		l.drop(Back, int(back))
		return true
	}

	var n int64
	if step != stepPushFront && step != stepPushBack {
		n = r.Int()
	}
	item := r.Bytes()
	switch {
	case r.Err() != nil:
		return false
	case step == stepPushFront:
		l.insert(0, item)
	case step == stepPushBack:
		l.insert(l.length, item)
	case step == stepInsertAt && 0 <= n && n <= length:
		l.insert(int(n), item)
	case step == stepReplaceAt && 0 <= n && n < length:
		slot := l.slot(Front, int(n))
		l.size += int64(len(item) - len(*slot))
		*slot = string(item)
	case step == stepRemoveItem && -length <= n && n <= length:
		l.remove(n > 0, int(max(n, -n)), item)
	default:
		return false
	}
	return true
}

// insert makes room by moving whichever side of the list is shorter.
func (l *List) insert(index int, item []byte) {
	if l.length == len(l.ring) {
		l.resize(l.length + 1)
	}
	end, distance := Back, l.length-index
	if index < distance {
		end, distance = Front, index
		l.head = (l.head - 1) & (len(l.ring) - 1)
	}
	l.length++
	for i := range distance {
		*l.slot(end, i) = *l.slot(end, i+1)
	}
	*l.slot(end, distance) = string(item)
	l.size += int64(itemOverhead + len(item))
}

func (l *List) drop(end End, n int) {
	for range n {
		slot := l.slot(end, 0)
		l.size -= int64(itemOverhead + len(*slot))
		*slot = ""
		if l.length--; end == Front {
			l.head = (l.head + 1) & (len(l.ring) - 1)
		}
	}
}

// remove swaps the copies to the end and drops them there, so that it touches
// nothing beyond the last of them.
func (l *List) remove(end End, n int, item []byte) {
	reach, found := 0, 0
	for ; reach < l.length && found < n; reach++ {
		if *l.slot(end, reach) == string(item) {
			found++
		}
	}
	free := reach - 1
	for i := reach - 1; i >= 0; i-- {
		if kept := l.slot(end, i); *kept != string(item) {
			target := l.slot(end, free)
			*kept, *target = *target, *kept
			free--
		}
	}
	l.drop(end, found)
}

func (l *List) resize(room int) {
	size := smallestRing
	for size < room {
		size *= 2
	}
	ring := make([]string, size)
	for i := range l.length {
		ring[i] = l.At(i)
	}
	l.ring, l.head = ring, 0
}

// Save implements [Object].
func (l *List) Save(emit func([]byte)) {
	s := saver{emit: emit}
	for i := range l.length {
		s.keep(Push(s.buf, Back, l.At(i)))
	}
	s.flush()
}

// Size implements [Object].
func (l *List) Size() int64 { return baseSize + l.size }

// Empty implements [Object].
func (l *List) Empty() bool { return l.length == 0 }

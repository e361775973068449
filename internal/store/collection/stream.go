package collection

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"

	"github.com/tidwall/btree"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// entryOverhead is a slot in a tree and the allocator's rounding.
const entryOverhead = 104

// An Entry is one record of a stream.
type Entry struct {
	ID     ID
	Due    int64  // when groups may be given it; zero means at once
	Fields Fields // nil stands for an entry that has been deleted
}

func entryLess(a, b Entry) bool { return a.ID.Less(b.ID) }

// Fields is an entry's names and values in turn, packed. It never changes, so
// it may be kept after the transaction that read it.
type Fields []byte

// All yields the names and values in turn.
func (f Fields) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for r := codec.NewReader(f); r.More(); {
			if !yield(r.Bytes()) {
				return
			}
		}
	}
}

// Len returns the number of names and values together.
func (f Fields) Len() (n int) {
	for range f.All() {
		n++
	}
	return n
}

// History is what a stream remembers of entries that may have gone.
type History struct {
	Last       ID // new entries must be greater
	MaxDeleted ID // the greatest that was deleted by ID; trimming does not count
	Added      int64
}

// A Stream is a log of entries with consumer groups. A nil Stream reads as one
// without entries or groups.
//
// Delayed entries have a tree of their own, so that a group on its way through
// the others never has to step over them.
type Stream struct {
	prompt  *btree.BTreeG[Entry]
	delayed *btree.BTreeG[Entry]
	groups  *btree.BTreeG[*Group] // by name
	history History
	size    int64
}

func newStream() *Stream {
	return &Stream{
		prompt:  newTree(entryLess),
		delayed: newTree(entryLess),
		groups:  newTree(func(a, b *Group) bool { return a.Name < b.Name }),
	}
}

// AddEntry appends an entry, whose ID must be greater than the stream's last.
func AddEntry(e Effect, id ID, due int64, fields [][]byte) Effect {
	size := 0
	for _, f := range fields {
		size += (bits.Len(uint(len(f))|1)+6)/7 + len(f)
	}
	e = binary.AppendUvarint(e.step(stepAddEntry).id(id).int(due), uint64(size))
	for _, f := range fields {
		e = codec.AppendBytes(e, f)
	}
	return e
}

// DeleteEntry removes an entry, if it is there.
func DeleteEntry(e Effect, id ID) Effect { return e.step(stepDeleteEntry).id(id) }

// TrimEntries removes the oldest n entries.
func TrimEntries(e Effect, n int) Effect { return e.step(stepTrimEntries).int(int64(n)) }

// PutHistory replaces a stream's history. Its Last must not be below any entry.
func PutHistory(e Effect, h History) Effect {
	return e.step(stepPutHistory).id(h.Last).id(h.MaxDeleted).int(h.Added)
}

// Kind implements [Collection].
func (s *Stream) Kind() backend.Kind { return backend.Stream }

// Len returns the number of entries, delayed or not.
func (s *Stream) Len() int {
	if s == nil {
		return 0
	}
	return s.prompt.Len() + s.delayed.Len()
}

// History returns what the stream remembers.
func (s *Stream) History() History {
	if s == nil {
		return History{}
	}
	return s.history
}

// Entry returns the entry with an ID. If there is none, only the ID is set.
func (s *Stream) Entry(id ID) (Entry, bool) {
	missing := Entry{ID: id}
	if s == nil {
		return missing, false
	}
	if entry, ok := s.prompt.Get(missing); ok {
		return entry, true
	}
	if entry, ok := s.delayed.Get(missing); ok {
		return entry, true
	}
	return missing, false
}

// First returns the oldest entry.
func (s *Stream) First() (Entry, bool) { return s.edge((*btree.BTreeG[Entry]).Min, false) }

// Last returns the newest entry.
func (s *Stream) Last() (Entry, bool) { return s.edge((*btree.BTreeG[Entry]).Max, true) }

func (s *Stream) edge(of func(*btree.BTreeG[Entry]) (Entry, bool), newest bool) (Entry, bool) {
	if s == nil {
		return Entry{}, false
	}
	prompt, hasPrompt := of(s.prompt)
	if delayed, ok := of(s.delayed); ok && (!hasPrompt || prompt.ID.Less(delayed.ID) == newest) {
		return delayed, true
	}
	return prompt, hasPrompt
}

// Range yields the entries with IDs from first to last, both included, and the
// newest first if reverse is set.
func (s *Stream) Range(first, last ID, reverse bool) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if s == nil {
			return
		}
		start, walk := Entry{ID: first}, ascend[Entry]
		if reverse {
			start, walk = Entry{ID: last}, descend[Entry]
		}
		before := func(a, b Entry) bool { return entryLess(a, b) != reverse }
		for entry := range merge(walk(s.prompt, start), stepper(s.delayed, start, reverse), before) {
			if entry.ID.Less(first) || last.Less(entry.ID) || !yield(entry) {
				return
			}
		}
	}
}

// Apply implements [Object].
func (s *Stream) Apply(effect []byte) error {
	var in scope
	for r := codec.NewReader(effect); r.More(); {
		if step := r.Byte(); !s.apply(step, &r, &in) {
			return malformed(step)
		}
	}
	return nil
}

func (s *Stream) apply(step byte, r *codec.Reader, in *scope) bool {
	switch step {
	case stepAddEntry:
		entry := Entry{ID: readID(r), Due: r.Int(), Fields: r.Bytes()}
		return r.Err() == nil && s.add(entry)
	case stepDeleteEntry:
		id := readID(r)
		if r.Err() != nil {
			return false
		}
		if s.remove(id) && s.history.MaxDeleted.Less(id) {
			s.history.MaxDeleted = id
		}
	case stepTrimEntries:
		n := r.Int()
		if r.Err() != nil || n < 0 || n > int64(s.Len()) {
			return false
		}
		for range n {
			oldest, _ := s.First()
			s.remove(oldest.ID)
		}
	case stepPutHistory:
		history := History{Last: readID(r), MaxDeleted: readID(r), Added: r.Int()}
		if newest, _ := s.Last(); r.Err() != nil || history.Last.Less(newest.ID) {
			return false
		}
		s.history = history
	default:
		return s.applyToGroup(step, r, in)
	}
	return true
}

func (s *Stream) add(entry Entry) bool {
	if !s.history.Last.Less(entry.ID) {
		return false
	}
	entry.Fields = bytes.Clone(entry.Fields)
	s.history.Last = entry.ID
	s.history.Added++
	s.size += int64(entryOverhead + len(entry.Fields))
	if entry.Due == 0 {
		s.prompt.Load(entry)
		return true
	}
	s.delayed.Load(entry)
	for g := range s.Groups() {
		if g.Delivered.Less(entry.ID) {
			g.hold(entry)
		}
	}
	return true
}

func (s *Stream) remove(id ID) bool {
	entry, ok := s.prompt.Delete(Entry{ID: id})
	if !ok {
		if entry, ok = s.delayed.Delete(Entry{ID: id}); !ok {
			return false
		}
		for g := range s.Groups() {
			g.release(entry)
		}
	}
	s.size -= int64(entryOverhead + len(entry.Fields))
	return true
}

// Save implements [Object].
func (s *Stream) Save(emit func([]byte)) {
	out := saver{emit: emit}
	for entry := range s.Range(ID{}, MaxID(), false) {
		out.keep(codec.AppendBytes(out.buf.step(stepAddEntry).id(entry.ID).int(entry.Due), entry.Fields))
	}
	out.keep(PutHistory(out.buf, s.history))
	for g := range s.Groups() {
		g.save(&out)
	}
	out.flush()
}

// Size implements [Object].
func (s *Stream) Size() int64 { return 4*baseSize + s.size }

// Empty implements [Object].
func (s *Stream) Empty() bool { return false }

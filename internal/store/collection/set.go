package collection

import (
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// memberOverhead is a row, its slot in the index and the allocator's rounding.
const memberOverhead = 72

// A Set holds distinct members. A nil Set reads as an empty one.
type Set struct {
	members table[struct{}]
	size    int64
}

// AddMember adds a member to a set, unless it is there.
func AddMember[T text](e Effect, member T) Effect {
	return codec.AppendBytes(e.step(stepAddMember), member)
}

// RemoveMember removes a member from a set, if it is there.
func RemoveMember[T text](e Effect, member T) Effect {
	return codec.AppendBytes(e.step(stepRemoveMember), member)
}

// Kind implements [Collection].
func (s *Set) Kind() backend.Kind { return backend.Set }

// Len returns the number of members.
func (s *Set) Len() int {
	if s == nil {
		return 0
	}
	return len(s.members.rows)
}

// Has reports whether member is in the set.
func (s *Set) Has(member []byte) bool { return s != nil && find(&s.members, member) >= 0 }

func (s *Set) scoredAt(i int) Scored { return Scored{s.At(i), 1} }

func (s *Set) score(member string) (float64, bool) {
	return 1, s != nil && find(&s.members, member) >= 0
}

// At returns the member at a position below Len.
func (s *Set) At(i int) string { return s.members.rows[i].key }

// Apply implements [Object].
func (s *Set) Apply(effect []byte) error {
	for r := codec.NewReader(effect); r.More(); {
		step, member := r.Byte(), r.Bytes()
		if r.Err() != nil || step != stepAddMember && step != stepRemoveMember {
			return malformed(step)
		}
		switch i := find(&s.members, member); {
		case step == stepAddMember && i < 0:
			s.members.add(string(member), struct{}{})
			s.size += int64(memberOverhead + len(member))
		case step == stepRemoveMember && i >= 0:
			s.members.removeAt(i)
			s.size -= int64(memberOverhead + len(member))
		}
	}
	return nil
}

// Save implements [Object].
func (s *Set) Save(emit func([]byte)) {
	out := saver{emit: emit}
	for _, row := range s.members.rows {
		out.keep(AddMember(out.buf, row.key))
	}
	out.flush()
}

// Size implements [Object].
func (s *Set) Size() int64 { return baseSize + s.size }

// Empty implements [Object].
func (s *Set) Empty() bool { return s.Len() == 0 }

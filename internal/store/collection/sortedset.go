package collection

import (
	"cmp"
	"iter"
	"math"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// scoredOverhead is a row, its slots in the index and the tree, and rounding.
const scoredOverhead = 144

// Scored is a member of a sorted set.
type Scored struct {
	Member string
	Score  float64
}

// Less is the order of a sorted set: by score, then by member.
func (a Scored) Less(b Scored) bool {
	return a.Score < b.Score || a.Score == b.Score && a.Member < b.Member
}

// Compare is Less for [slices.SortFunc].
func (a Scored) Compare(b Scored) int {
	return cmp.Or(cmp.Compare(a.Score, b.Score), cmp.Compare(a.Member, b.Member))
}

// A SortedSet holds distinct members in order of score. A member's rank is its
// place in that order, from zero. A nil SortedSet reads as an empty one.
type SortedSet struct {
	scores table[float64]
	order  ranking
	size   int64
}

// PutScore adds a member to a sorted set or changes its score, which is not NaN.
func PutScore[T text](e Effect, member T, score float64) Effect {
	if score == 0 {
		score = 0 // and not -0, which Redis does not keep either
	}
	return codec.AppendBytes(e.step(stepPutScore).float(score), member)
}

// DeleteScore removes a member from a sorted set, if it is there.
func DeleteScore(e Effect, member []byte) Effect {
	return codec.AppendBytes(e.step(stepDeleteScore), member)
}

// DeleteRanks removes the members ranked from up to but not including to.
func DeleteRanks(e Effect, from, to int) Effect {
	return e.step(stepDeleteRanks).int(int64(from)).int(int64(to))
}

// Kind implements [Collection].
func (z *SortedSet) Kind() backend.Kind { return backend.SortedSet }

// Len returns the number of members.
func (z *SortedSet) Len() int {
	if z == nil {
		return 0
	}
	return len(z.scores.rows)
}

// Score returns the score of member.
func (z *SortedSet) Score(member []byte) (float64, bool) { return scoreOf(z, member) }

func (z *SortedSet) score(member string) (float64, bool) { return scoreOf(z, member) }

func scoreOf[T text](z *SortedSet, member T) (float64, bool) {
	if z == nil {
		return 0, false
	}
	i := find(&z.scores, member)
	if i < 0 {
		return 0, false
	}
	return z.scores.rows[i].value, true
}

// At returns the member at a position below Len. Positions serve scans and
// random draws; only in a small set are they the ranks.
func (z *SortedSet) At(i int) Scored {
	if z.Len() <= smallTable {
		return z.Ranked(i)
	}
	return z.scoredAt(i)
}

func (z *SortedSet) scoredAt(i int) Scored {
	return Scored{z.scores.rows[i].key, z.scores.rows[i].value}
}

// Ranked returns the member with a rank below Len.
func (z *SortedSet) Ranked(rank int) (found Scored) {
	z.order.walk(rank, 1, func(s Scored) bool {
		found = s
		return false
	})
	return found
}

// Search returns the first rank at which reached is true, or Len. Reached must
// stay true from there on.
func (z *SortedSet) Search(reached func(Scored) bool) int {
	if z == nil {
		return 0
	}
	return z.order.search(reached)
}

// Ranks yields the members ranked from up to but not including to, the last
// first if reverse is set.
func (z *SortedSet) Ranks(from, to int, reverse bool) iter.Seq[Scored] {
	return func(yield func(Scored) bool) {
		left := to - from
		visit := func(s Scored) bool {
			left--
			return yield(s) && left > 0
		}
		switch {
		case left <= 0:
		case reverse:
			z.order.walk(to-1, -1, visit)
		default:
			z.order.walk(from, 1, visit)
		}
	}
}

// Apply implements [Object].
func (z *SortedSet) Apply(effect []byte) error {
	for r := codec.NewReader(effect); r.More(); {
		if step := r.Byte(); !z.apply(step, &r) {
			return malformed(step)
		}
	}
	return nil
}

func (z *SortedSet) apply(step byte, r *codec.Reader) bool {
	switch step {
	case stepPutScore:
		score, member := readFloat(r), r.Bytes()
		if r.Err() != nil || math.IsNaN(score) {
			return false
		}
		z.put(member, score)
	case stepDeleteScore:
		member := r.Bytes()
		if r.Err() != nil {
			return false
		}
		if i := find(&z.scores, member); i >= 0 {
			z.removeAt(i)
		}
	case stepDeleteRanks:
		from, to := r.Int(), r.Int()
		if r.Err() != nil || from < 0 || from > to || to > int64(z.Len()) {
			return false
		}
		for range to - from {
			z.removeAt(find(&z.scores, z.Ranked(int(from)).Member))
		}
	default:
		return false
	}
	return true
}

func (z *SortedSet) put(member []byte, score float64) {
	if i := find(&z.scores, member); i >= 0 {
		row := &z.scores.rows[i]
		z.order.remove(Scored{row.key, row.value})
		row.value = score
		z.order.add(Scored{row.key, score})
		return
	}
	key := string(member)
	z.scores.add(key, score)
	z.order.add(Scored{key, score})
	z.size += int64(scoredOverhead + len(key))
}

func (z *SortedSet) removeAt(i int) {
	row := z.scores.rows[i]
	z.order.remove(Scored{row.key, row.value})
	z.scores.removeAt(i)
	z.size -= int64(scoredOverhead + len(row.key))
}

// Save implements [Object].
func (z *SortedSet) Save(emit func([]byte)) {
	s := saver{emit: emit}
	for _, row := range z.scores.rows {
		s.keep(PutScore(s.buf, row.key, row.value))
	}
	s.flush()
}

// Size implements [Object].
func (z *SortedSet) Size() int64 { return baseSize + z.size }

// Empty implements [Object].
func (z *SortedSet) Empty() bool { return z.Len() == 0 }

package collection

import (
	"iter"
	"math"
	"slices"
)

// Members is a [*SortedSet], or a [*Set] whose members all score 1.
type Members interface {
	Len() int
	scoredAt(i int) Scored
	score(member string) (float64, bool)
}

// An Operand is one input of a [Combination].
type Operand struct {
	Members Members
	Weight  float64 // multiplies its scores, except in a difference
}

// A Combination yields distinct members in no particular order. It needs at
// least one operand, and may reorder them.
type Combination func(operands []Operand, aggregate Aggregate) iter.Seq[Scored]

// An Aggregate folds one more weighted score into a member's total.
type Aggregate func(total, score float64) float64

// Sum adds scores. Opposite infinities make zero.
func Sum(total, score float64) float64 { return orZero(total + score) }

// Min keeps the lowest score.
func Min(total, score float64) float64 {
	if score < total {
		return score
	}
	return total
}

// Max keeps the highest score.
func Max(total, score float64) float64 {
	if score > total {
		return score
	}
	return total
}

func orZero(f float64) float64 {
	if math.IsNaN(f) {
		return 0
	}
	return f
}

// weigh rounds the product, which keeps processors with a fused multiply-add
// from reaching other sums than the rest.
func (o Operand) weigh(score float64) float64 { return float64(score * o.Weight) }

// smallestFirst is the order that makes an intersection cheap, and the one in
// which Redis adds scores up.
func smallestFirst(operands []Operand) {
	slices.SortStableFunc(operands, func(a, b Operand) int { return a.Members.Len() - b.Members.Len() })
}

// Union yields the members of any operand.
func Union(operands []Operand, aggregate Aggregate) iter.Seq[Scored] {
	smallestFirst(operands)
	var union []Scored
	places := make(map[string]int, operands[len(operands)-1].Members.Len())
	for _, o := range operands {
		for i := range o.Members.Len() {
			s := o.Members.scoredAt(i)
			s.Score = orZero(o.weigh(s.Score))
			if at, ok := places[s.Member]; ok {
				union[at].Score = aggregate(union[at].Score, s.Score)
			} else {
				places[s.Member] = len(union)
				union = append(union, s)
			}
		}
	}
	return slices.Values(union)
}

// Intersection yields the members of every operand.
func Intersection(operands []Operand, aggregate Aggregate) iter.Seq[Scored] {
	smallestFirst(operands)
	return filter(operands[0].Members, func(s *Scored) bool {
		s.Score = orZero(operands[0].weigh(s.Score))
		for _, o := range operands[1:] {
			score, ok := o.Members.score(s.Member)
			if !ok {
				return false
			}
			s.Score = aggregate(s.Score, o.weigh(score))
		}
		return true
	})
}

// Difference yields the members of the first operand that are in no other.
func Difference(operands []Operand, _ Aggregate) iter.Seq[Scored] {
	first, others := operands[0].Members, slices.Clone(operands[1:])

	// Asking many small operands about every member would be quadratic, so those
	// that are smaller than the first are pooled.
	pool := new(Set)
	others = slices.DeleteFunc(others, func(o Operand) bool {
		if o.Members.Len() >= first.Len() {
			return false
		}
		for i := range o.Members.Len() {
			if member := o.Members.scoredAt(i).Member; find(&pool.members, member) < 0 {
				pool.members.add(member, struct{}{})
			}
		}
		return true
	})
	others = append(others, Operand{Members: pool})

	return filter(first, func(s *Scored) bool {
		return !slices.ContainsFunc(others, func(o Operand) bool {
			_, ok := o.Members.score(s.Member)
			return ok
		})
	})
}

func filter(members Members, keep func(*Scored) bool) iter.Seq[Scored] {
	return func(yield func(Scored) bool) {
		var s Scored
		for i := range members.Len() {
			if s = members.scoredAt(i); keep(&s) && !yield(s) {
				return
			}
		}
	}
}

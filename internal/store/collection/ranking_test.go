package collection

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
)

// depth checks the sizes and summaries of the nodes below r, and that its leaves are level.
func (r *ranking) depth(t *testing.T) (depth int) {
	for i, s := range *r {
		if s.below == nil {
			return 0
		}
		if n := len(*s.below); n < minSlots || n > maxSlots || s != s.below.summary() {
			t.Fatalf("slot %v stands for %d slots that sum up as %v", s, n, s.below.summary())
		}
		d := s.below.depth(t) + 1
		if i > 0 && d != depth {
			t.Fatalf("leaves at depths %d and %d", depth, d)
		}
		depth = d
	}
	return depth
}

func TestRankingFollowsASortedSlice(t *testing.T) {
	const size = 3000
	r, tree, deepest := rand.New(rand.NewPCG(3, 4)), new(ranking), 0
	var want []Scored
	for step := range 2*size - 1 {
		if step < size {
			s := Scored{strconv.Itoa(step), float64(r.IntN(100))}
			at, _ := slices.BinarySearchFunc(want, s, Scored.Compare)
			want = slices.Insert(want, at, s)
			tree.add(s)
		} else {
			at := r.IntN(len(want)) * r.IntN(2) // a queue takes from the front
			tree.remove(want[at])
			want = slices.Delete(want, at, at+1)
		}

		at, direction := r.IntN(len(want)), 1-2*r.IntN(2)
		if rank := tree.search(func(s Scored) bool { return !s.Less(want[at]) }); rank != at {
			t.Fatalf("step %d: %v has rank %d, want %d", step, want[at], rank, at)
		}
		if step%20 != 0 {
			continue
		}
		deepest = max(deepest, tree.depth(t))
		tree.walk(at, direction, func(s Scored) bool {
			if s != want[at] {
				t.Fatalf("step %d: rank %d is %v, want %v", step, at, s, want[at])
			}
			at += direction
			return true
		})
		if at != -1 && at != len(want) {
			t.Fatalf("step %d: the walk stopped at %d of %d", step, at, len(want))
		}
	}
	if deepest < 2 || len(*tree) != 1 {
		t.Errorf("the tree reached depth %d and ended with %d slots", deepest, len(*tree))
	}
}

package collection

import (
	"slices"
	"sort"
)

// A node has at most maxSlots slots and, unless it is the root, at least minSlots.
const (
	maxSlots = 32
	minSlots = maxSlots / 4
)

// A ranking is a node of a B+ tree that counts its members, so that it finds a
// rank in one descent. The tree that streams use can only go from rank to item.
type ranking []slot

// A slot is a member in a leaf. Further up it sums up the node below it.
type slot struct {
	Scored // the greatest
	count  int
	below  *ranking
}

func (r *ranking) summary() slot {
	count := 0
	for i := range *r {
		count += (*r)[i].count
	}
	return slot{(*r)[len(*r)-1].Scored, count, r}
}

// search returns how many members come before the first at which reached is true.
func (r *ranking) search(reached func(Scored) bool) (rank int) {
	for r != nil {
		slots := *r
		i := sort.Search(len(slots), func(i int) bool { return reached(slots[i].Scored) })
		for j := range i {
			rank += slots[j].count
		}
		if i == len(slots) {
			break
		}
		r = slots[i].below
	}
	return rank
}

// walk yields the members from a rank on, or from it back if step is -1, and
// reports whether yield wants more.
func (r *ranking) walk(rank, step int, yield func(Scored) bool) bool {
	slots, i := *r, 0
	for ; rank >= slots[i].count; i++ {
		rank -= slots[i].count
	}
	for more := true; more; {
		if s := &slots[i]; s.below == nil {
			more = yield(s.Scored)
		} else {
			more = s.below.walk(rank, step, yield)
		}
		if i += step; i < 0 || i == len(slots) {
			return more
		}
		if rank = 0; step < 0 {
			rank = slots[i].count - 1
		}
	}
	return false
}

// add puts a member that is not there into the tree whose root is r.
func (r *ranking) add(s Scored) {
	if r.change(s, +1); len(*r) > maxSlots {
		left := *r
		*r = ranking{left.summary()}
		r.split(0)
	}
}

// remove takes a member that is there out of the tree whose root is r.
func (r *ranking) remove(s Scored) {
	if r.change(s, -1); len(*r) == 1 && (*r)[0].below != nil {
		*r = *(*r)[0].below
	}
}

// change adds or removes a member. It leaves the size of r itself to its caller.
func (r *ranking) change(s Scored, by int) {
	slots := *r
	i := sort.Search(len(slots), func(i int) bool { return !slots[i].Less(s) })
	switch leaf := len(slots) == 0 || slots[0].below == nil; {
	case leaf && by > 0:
		*r = slices.Insert(slots, i, slot{Scored: s, count: 1})
		return
	case leaf:
		*r = slices.Delete(slots, i, i+1)
		return
	}

	i = min(i, len(slots)-1)
	below := slots[i].below
	below.change(s, by)
	slots[i].Scored = (*below)[len(*below)-1].Scored
	slots[i].count += by
	if len(*below) > maxSlots {
		r.split(i)
	} else if len(*below) < minSlots {
		r.join(max(i-1, 0))
	}
}

// split halves the node below slot i.
func (r *ranking) split(i int) {
	whole := *(*r)[i].below
	left, right := slices.Clone(whole[:len(whole)/2]), slices.Clone(whole[len(whole)/2:])
	*r = slices.Replace(*r, i, i+1, left.summary(), right.summary())
}

// join merges the nodes below slot i and the next.
func (r *ranking) join(i int) {
	whole := slices.Concat(*(*r)[i].below, *(*r)[i+1].below)
	if *r = slices.Replace(*r, i, i+2, whole.summary()); len(whole) > maxSlots {
		r.split(i)
	}
}

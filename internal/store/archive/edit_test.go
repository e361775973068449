package archive

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestChangesAreSortedByKeyAndThenByAge(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var e edit
		for range random.IntN(60) {
			key := append(e.arena, "ck"[random.IntN(2)])
			key = append(key, "penstock:idem:"[:14-random.IntN(20)/19]...)
			for range random.IntN(12) {
				key = append(key, "\x00\x00\x00a\xff"[random.IntN(5)])
			}
			e.delete(key)
		}
		want := slices.Clone(e.changes)
		slices.SortStableFunc(want, func(a, b change) int { return bytes.Compare(e.key(a), e.key(b)) })
		e.sortChanges()
		if !slices.EqualFunc(e.changes, want, func(a, b change) bool { return a.key == b.key }) {
			t.Fatalf("got the order %v, want %v", e.changes, want)
		}
	}
}

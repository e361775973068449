package policy

import (
	"math/rand/v2"
	"testing"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestASheetAddsUpEachDayAndUnit(t *testing.T) {
	random, want := rand.New(rand.NewPCG(1, 2)), map[string]*[31]int64{"": {}, "tokens": {}}
	var data []byte
	add := func(day int, cost, tokens int64) {
		want[""][day] += cost
		want["tokens"][day] += tokens
		data = testkit.Must(addToSheet(nil, data, day+1, cost, map[string]int64{"tokens": tokens}))
		testkit.NoError(t, eachUnit(data, func(unit, amounts []byte) {
			var got [31]int64
			for d, in := 0, codec.NewReader(amounts); in.More(); d++ {
				got[d] = in.Int()
			}
			if got != *want[string(unit)] {
				t.Fatalf("%q has %v, want %v", unit, got, *want[string(unit)])
			}
		}))
	}
	for range 500 {
		add(random.IntN(31), random.Int64N(3)-1, random.Int64N(1<<random.IntN(53)))
	}
	for _, day := range random.Perm(31) {
		add(day, -want[""][day], -want["tokens"][day])
	}
	if len(data) > 0 {
		t.Errorf("%x is left of a month without amounts", data)
	}
}

package collection

import (
	"fmt"
	"testing"
)

// BenchmarkAdd adds one element to collections that start small and large.
func BenchmarkAdd(b *testing.B) {
	for _, kind := range kinds {
		for _, size := range []int{1000, 1_000_000} {
			b.Run(fmt.Sprintf("%s/%d", kind, size), func(b *testing.B) {
				o, n := New(kind), 1
				for ; n <= size; n++ {
					apply(b, o, addition(kind, n))
				}
				b.ReportAllocs()
				for ; b.Loop(); n++ {
					if err := o.Apply(addition(kind, n)); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

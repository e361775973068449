package stats

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestNothingIsLostUnderContention(t *testing.T) {
	c := New()
	var wg sync.WaitGroup
	for range 100 {
		wg.Go(func() {
			for range 200 {
				c.Add(CacheHit)
			}
		})
	}
	wg.Wait()
	if got, want := c.Totals().Events, ([events]int64{CacheHit: 20_000}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestABoundBelongsToItsBucket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New()
		var want Histogram
		for took, bucket := range map[time.Duration]int{0: 0, time.Millisecond: 6, time.Millisecond + 1: 7, time.Hour: buckets - 1} {
			began := c.Uptime()
			time.Sleep(took)
			c.Served(Gateway, began)
			want.Counts[bucket]++
			want.Sum += took
		}
		if got := c.Totals().Latency; got != [Protocols]Histogram{Gateway: want} {
			t.Errorf("got %v, want %v at the gateway only", got, want)
		}
	})
}

func TestCountingAllocatesNothing(t *testing.T) {
	c := New()
	if n := testing.AllocsPerRun(1000, func() { c.Add(LimitAllowed); c.Served(RESP, c.Uptime()) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkAdd(b *testing.B) {
	c := New()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			c.Add(CacheHit)
		}
	})
}

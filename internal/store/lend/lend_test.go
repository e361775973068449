package lend_test

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/internal/store/lend"
)

var noTags = slices.Values([][]byte{})

func TestHowLongARecallTakes(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*lend.Holder)
		want time.Duration
	}{
		"acknowledged":                    {func(h *lend.Holder) { h.Renew(); h.Acknowledge() }, 0},
		"released":                        {(*lend.Holder).Release, 0},
		"silent":                          {func(*lend.Holder) {}, lend.Lease},
		"disconnected":                    {(*lend.Holder).Leave, lend.Lease},
		"acknowledged before it was told": {(*lend.Holder).Acknowledge, lend.Lease},
		"renewed and never acknowledged":  {func(h *lend.Holder) { time.Sleep(lend.Lease / 2); h.Renew() }, lend.Lease},
	} {
		synctest.Test(t, func(t *testing.T) {
			var lender lend.Lender
			lender.Join().Renew() // who stays silent, but holds nothing
			h, began := lender.Join(), time.Now()
			renewal, _ := h.Renew()
			loan := lender.Lend(nil, renewal.Holder, []byte("k"), noTags)
			lender.Recall(loan)
			var recalls lend.Recalls
			recalls.Add(loan)
			c.then(h)
			if recalls.Wait(); time.Since(began) != c.want || !loan.Returned() {
				t.Errorf("%s: it took %v, want %v", name, time.Since(began), c.want)
			}
		})
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestLoansAreBounded(t *testing.T) {
	for name, c := range map[string]struct{ padding, own, shared int }{
		"long keys": {padding: 60_000}, "pages": {own: 2, shared: 4}, "own tags": {own: 50}, "shared tags": {shared: 50},
	} {
		var lender lend.Lender
		renewal, _ := lender.Join().Renew()
		lendAll := func() (loans []*lend.Loan) {
			for len(loans) < 50_000 {
				key := fmt.Appendf(make([]byte, c.padding), "shop.example/products/%d", len(loans))
				tags := [][]byte{key, key}
				for i := range c.own {
					tags = append(tags, fmt.Appendf(nil, "%d of product %d", i, len(loans)))
				}
				for i := range c.shared {
					tags = append(tags, fmt.Append(nil, i))
				}
				loan := lender.Lend(nil, renewal.Holder, key, slices.Values(tags))
				if loan == nil {
					break
				}
				loans = append(loans, loan)
			}
			return loans
		}
		before := liveHeap()
		loans := lendAll()
		if used := liveHeap() - before; used > 18<<20 { // the allocator rounds sizes up
			t.Errorf("%s: %d loans take %d MiB", name, len(loans), used>>20)
		}
		for _, loan := range loans {
			lender.Forget(loan)
		}
		if again := lendAll(); len(again) != len(loans) {
			t.Errorf("%s: %d loans that ended have left room for %d", name, len(loans), len(again))
		}
	}
}

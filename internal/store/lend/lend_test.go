package lend_test

import (
	"slices"
	"strings"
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

func TestLoansAreBounded(t *testing.T) {
	var lender lend.Lender
	renewal, _ := lender.Join().Renew()
	borrow := func() *lend.Loan {
		return lender.Lend(nil, renewal.Holder, []byte(strings.Repeat("k", 64<<10)), noTags)
	}
	first, loans := borrow(), 1
	for ; borrow() != nil; loans++ {
		if loans > 256 {
			t.Fatal("the keys of the loans take more than 16 MiB")
		}
	}
	if lender.Forget(first); borrow() == nil {
		t.Error("a loan that ended has left no room")
	}
}

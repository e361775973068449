package penstock

import (
	"strconv"
	"testing"
	"time"
)

// Serves reports whether key is served without a round trip, which counts as a hit.
func (c *Client) Serves(key string) bool {
	_, ok := c.near.serve(key)
	return ok
}

func leased(limit int) *nearCache {
	return &nearCache{limit: limit, copies: map[string]*nearCopy{}, lease: grant{7, after(time.Now(), time.Hour)}}
}

func TestAGrantEndsByEitherClock(t *testing.T) {
	now := time.Now()
	if !after(now, time.Second).ahead(now) {
		t.Error("a deadline has passed at once")
	}
	if (deadline{now.Add(time.Second), now.UnixNano()}).ahead(now) {
		t.Error("a suspension, which only the wall clock counts, has prolonged a deadline")
	}
	if (deadline{now, now.Add(time.Second).UnixNano()}).ahead(now) {
		t.Error("setting the wall clock back has prolonged a deadline")
	}
}

func TestAReplyThatARecallHasOvertakenIsNoLoan(t *testing.T) {
	n := leased(1 << 20)
	read := n.begin("k")
	n.renew(n.lease, []reply{{data: []byte("k")}})
	n.keep(read, []byte("old"), 1, time.Hour)
	if _, ok := n.serve("k"); ok {
		t.Error("it is served")
	}
}

func TestTheNearCacheKeepsToItsSizeAndItsHotEntries(t *testing.T) {
	n := leased(64 << 10)
	n.keep(n.begin("hot"), nil, 1, time.Hour)
	for i := range 1000 {
		if _, ok := n.serve("hot"); !ok {
			t.Fatalf("the hot entry is gone after %d others", i)
		}
		if n.keep(n.begin(strconv.Itoa(i)), make([]byte, 1000), 1, time.Hour); n.size > n.limit || len(n.copies) > 64 {
			t.Fatalf("%d copies take %d bytes", len(n.copies), n.size)
		}
	}
	if n.keep(n.begin("large"), make([]byte, 16<<10), 1, time.Hour) {
		t.Error("one entry took a quarter")
	}
}

package usage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"
)

// Retention is how long history is kept.
const Retention = 24 * time.Hour

const retention = int64(Retention / time.Millisecond)

// A Minute is the checks of one minute.
type Minute struct {
	Start time.Time
	Counts
}

// A History is the minutes with any checks, in order.
type History struct {
	Minutes []Minute
	Partial bool // some checks may be missing from them
}

// History returns the minutes from the one that holds from to the last that
// begins before to. An empty tenant stands for the whole policy. Bounds beyond
// what is kept, or zero, stand for all there is.
func (r *Recorder) History(ctx context.Context, namespace, policy, tenant string, from, to time.Time) (h History, err error) {
	now := r.clock().UnixMilli()
	first, last := max(from.UnixMilli(), now-retention), now
	if !to.IsZero() {
		last = min(to.UnixMilli()-1, now)
	}
	sums := map[int64]Counts{}
	add := func(at int64, counts Counts) {
		if first/minute <= at && at <= last/minute {
			counts.Add(sums[at])
			sums[at] = counts
		}
	}
	books := booksOf(namespace, first, last)

	r.storing.RLock()
	defer r.storing.RUnlock()
	if h.Partial, err = r.addStored(ctx, books, Pair{policy, tenant}, add); err != nil {
		return History{}, err
	}
	r.eachGroup(func(g *group) {
		switch t := g.tallies[r.keyOf(tenant)]; {
		case g.policyID != policyID{namespace, policy}:
		case tenant == "":
			add(g.minute, g.whole)
		case t != nil:
			add(g.minute, t.Counts)
		case g.spilled && slices.Contains(books, g.book()):
			h.Partial = true
		}
	})
	for _, at := range slices.Sorted(maps.Keys(sums)) {
		h.Minutes = append(h.Minutes, Minute{time.UnixMilli(at * minute).UTC(), sums[at]})
	}
	return h, nil
}

// addStored hands add what the books hold of a pair, by the minute since 1970.
func (r *Recorder) addStored(ctx context.Context, books []book, of Pair, add func(int64, Counts)) (partial bool, err error) {
	page := pageOf(of.Tenant)
	ledgers, err := r.loadLedgers(ctx, books)
	if err != nil {
		return false, err
	}
	stored, err := r.load(ctx, database, keysOf(books, func(b book) []byte { return b.pageKey(page) }))
	if err != nil {
		return false, err
	}
	rows, err := r.loadRows(ctx, books, of)
	if err != nil {
		return false, err
	}
	for i, b := range books {
		data := rows[i]
		checks, pageErr := readPage(stored[i], func(policy, tenant, buckets []byte) {
			if string(tenant) == of.Tenant && string(policy) == of.Policy {
				data = append(data, buckets...)
			}
		})
		buckets, err := readBuckets(nil, data)
		if err := cmp.Or(pageErr, err); err != nil {
			return false, err
		}
		for _, found := range buckets {
			add(b.hour*60+found.minute, found.Counts)
		}
		partial = partial || checks < ledgers[i][page]
	}
	return partial, nil
}

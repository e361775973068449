package usage

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Active visits, once each and a batch at a time, the pairs of a namespace with a
// history in the hours of the clock that the past span touches. All the pairs of a
// tenant are in one batch. It reports whether some may be missing.
func (r *Recorder) Active(ctx context.Context, namespace string, span time.Duration, visit func([]Pair) error) (partial bool, err error) {
	now := r.clock()
	books := booksOf(namespace, now.Add(-span).UnixMilli(), now.UnixMilli())

	var unpaged []Pair
	if err := r.eachRow(ctx, books[0], func(pair Pair) { unpaged = append(unpaged, pair) }); err != nil {
		return false, err
	}
	// Tallies go into pages, so reading them first misses none.
	r.storing.RLock()
	r.eachGroup(func(g *group) {
		if slices.Contains(books, g.book()) {
			partial = partial || g.spilled
			for _, t := range g.tallies {
				unpaged = append(unpaged, Pair{g.policy, t.tenant})
			}
		}
	})
	ledgers, err := r.loadLedgers(ctx, books)
	r.storing.RUnlock()
	if err != nil {
		return false, err
	}
	var byPage [pages][]Pair
	for _, pair := range unpaged {
		page := pageOf(pair.Tenant)
		byPage[page] = append(byPage[page], pair)
	}

	const batch = 8 // pages of each book
	for first := 0; first < tenantPages; first += batch {
		pairs := map[Pair]bool{}
		var keys [][]byte
		var owed []int64
		for page := first; page < first+batch; page++ {
			for _, pair := range byPage[page] {
				pairs[pair] = true
			}
			for i, b := range books {
				if ledgers[i][page] > 0 {
					keys, owed = append(keys, b.pageKey(page)), append(owed, ledgers[i][page])
				}
			}
		}
		short, err := r.addPairs(ctx, pairs, keys, owed)
		if err == nil && len(pairs) > 0 {
			err = visit(slices.Collect(maps.Keys(pairs)))
		}
		if err != nil {
			return false, err
		}
		partial = partial || short
	}
	return partial, nil
}

// addPairs adds the pairs of the pages under keys, and reports whether any holds fewer checks than it owes.
func (r *Recorder) addPairs(ctx context.Context, pairs map[Pair]bool, keys [][]byte, owed []int64) (short bool, err error) {
	stored, err := r.load(ctx, database, keys)
	if err != nil {
		return false, err
	}
	for i, data := range stored {
		checks, err := readPage(data, func(policy, tenant, _ []byte) {
			if !pairs[Pair{string(policy), string(tenant)}] { // looking up copies no name
				pairs[Pair{string(policy), string(tenant)}] = true
			}
		})
		if err != nil {
			return false, err
		}
		short = short || checks < owed[i]
	}
	return short, nil
}

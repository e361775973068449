package usage

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A Pair is a tenant that has been checked against a policy.
type Pair struct{ Policy, Tenant string }

// Active returns the pairs of a namespace with a history in the hours of the
// clock that the past span touches, in no order.
func (r *Recorder) Active(ctx context.Context, namespace string, span time.Duration) ([]Pair, error) {
	since := r.clock().Add(-span).UnixMilli() / hour
	pairs := map[Pair]bool{}
	note := func(at row) {
		if at.namespace == namespace && at.tenant != "" && at.hour >= since {
			pairs[Pair{at.policy, at.tenant}] = true
		}
	}
	// Tallies become rows, so reading them first misses none.
	r.storing.Lock()
	r.eachTally(func(_ *shard, key series, t *tally) { note(row{key, t.hour}) })
	r.storing.Unlock()
	err := r.system.Each(ctx, database, func(key []byte, _ backend.Value) bool {
		note(rowOf(string(key)))
		return true
	})
	return slices.Collect(maps.Keys(pairs)), err
}

// rowOf reverses [row.key]. Any other key gives a row that belongs to no namespace.
func rowOf(key string) (at row) {
	rest, ok := strings.CutPrefix(key, "penstock:usage:")
	parts := strings.Split(rest, ":")
	if !ok || len(parts) != 4 {
		return at
	}
	for i, field := range [...]*string{&at.namespace, &at.policy, &at.tenant} {
		*field, _ = url.QueryUnescape(parts[i])
	}
	at.hour, _ = strconv.ParseInt(parts[3], 10, 64)
	return at
}

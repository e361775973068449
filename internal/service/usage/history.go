package usage

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Retention is how long history is kept.
const Retention = 24 * time.Hour

const (
	database  = 1 // of the system namespace
	retention = int64(Retention / time.Millisecond)
)

// A Minute is the checks of one minute.
type Minute struct {
	Start time.Time
	Counts
}

// A Total is the checks of one policy since the recorder was opened.
type Total struct {
	Namespace, Policy string
	Counts
}

// A row is one hour of a series, and one key in the back end.
type row struct {
	series
	hour int64 // since 1970
}

func (r row) key() []byte {
	return fmt.Appendf(nil, "penstock:usage:%s:%s:%s:%d",
		url.QueryEscape(r.namespace), url.QueryEscape(r.policy), url.QueryEscape(r.tenant), r.hour)
}

// store moves the tallies to the back end. It forgets those last used in
// another hour, which makes room for other tenants.
func (r *Recorder) store() {
	wall := r.clock().UnixMilli()
	r.storing.Lock()
	defer r.storing.Unlock()
	rows := map[row][]bucket{}
	file := func(key series, b bucket) {
		at := row{key, b.minute * minute / hour}
		rows[at] = addTo(rows[at], b)
	}
	r.eachTally(func(s *shard, key series, t *tally) {
		addToTotals(r.totals, key, t)
		for _, b := range t.minutes {
			file(key.whole(), b)
			if key.tenant != "" {
				file(key, b)
			}
		}
		if t.minutes = t.minutes[:0]; t.hour != wall/hour {
			delete(s.tallies, key)
			clear(s.recent[:])
			if key.tenant != "" {
				s.tenants--
			}
		}
	})
	for at, buckets := range rows {
		if err := r.addToRow(at, buckets); err != nil {
			r.logger.Warn("usage history is incomplete", "error", err)
			return
		}
	}
}

// addToRow stores the row as a cache entry, so that under a shortage of memory
// history gives way to counters and records.
func (r *Recorder) addToRow(at row, more []bucket) error {
	key := at.key()
	return backend.Run(context.Background(), r.system, database, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) error {
		life := min((at.hour+1)*hour-tx.Wall(), hour) + retention
		if life <= 0 {
			return nil
		}
		buckets, err := loadRow(tx, key, at)
		if err != nil {
			return err
		}
		for _, b := range more {
			buckets = addTo(buckets, b)
		}
		var data []byte
		for _, b := range buckets {
			for _, n := range [...]int64{b.minute - at.hour*60, b.Allowed, b.Refused, b.WouldRefuse} {
				data = codec.AppendInt(data, n)
			}
		}
		return ops.PutItem(tx, key, core.Item{Value: data, TTL: time.Duration(life) * time.Millisecond})
	}))
}

func loadRow(tx backend.Tx, key []byte, at row) ([]bucket, error) {
	data, _ := ops.Text(tx.Get(key))
	var buckets []bucket
	in := codec.NewReader(data)
	for in.More() {
		buckets = append(buckets, bucket{at.hour*60 + in.Int(), Counts{in.Int(), in.Int(), in.Int()}})
	}
	return buckets, in.Err()
}

// History returns, in order, the minutes with any checks from the one that
// holds from to the last that begins before to. An empty tenant stands for the
// whole policy. Bounds beyond what is kept, or zero, stand for all there is.
func (r *Recorder) History(ctx context.Context, namespace, policy, tenant string, from, to time.Time) ([]Minute, error) {
	now := r.clock().UnixMilli()
	first, last := max(from.UnixMilli(), now-retention), now
	if !to.IsZero() {
		last = min(to.UnixMilli()-1, now)
	}
	buckets, err := r.buckets(ctx, series{namespace, policy, tenant}, first/hour, last/hour)
	if err != nil {
		return nil, err
	}
	var minutes []Minute
	for _, b := range buckets {
		if first/minute <= b.minute && b.minute <= last/minute {
			minutes = append(minutes, Minute{time.UnixMilli(b.minute * minute).UTC(), b.Counts})
		}
	}
	slices.SortFunc(minutes, func(a, b Minute) int { return a.Start.Compare(b.Start) })
	return minutes, nil
}

// buckets returns what is stored of a series in the given hours, and all that
// is not yet stored.
func (r *Recorder) buckets(ctx context.Context, of series, firstHour, lastHour int64) ([]bucket, error) {
	r.storing.Lock()
	defer r.storing.Unlock()
	var all []bucket
	for at := (row{of, firstHour}); at.hour <= lastHour; at.hour++ {
		var stored []bucket
		key := at.key()
		err := backend.Run(ctx, r.system, database, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) (err error) {
			stored, err = loadRow(tx, key, at)
			return err
		}))
		if err != nil {
			return nil, err
		}
		all = append(all, stored...)
	}
	r.eachTally(func(_ *shard, key series, t *tally) {
		if key == of || key.whole() == of {
			for _, b := range t.minutes {
				all = addTo(all, b)
			}
		}
	})
	return all, nil
}

// Totals returns the total of each policy, in the order of namespace and name.
func (r *Recorder) Totals() []Total {
	r.storing.Lock()
	sums := maps.Clone(r.totals)
	r.eachTally(func(_ *shard, key series, t *tally) { addToTotals(sums, key, t) })
	r.storing.Unlock()

	totals := make([]Total, 0, len(sums))
	for key, counts := range sums {
		totals = append(totals, Total{key.namespace, key.policy, counts})
	}
	slices.SortFunc(totals, func(a, b Total) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Policy, b.Policy))
	})
	return totals
}

func addToTotals(totals map[series]Counts, key series, t *tally) {
	sum, known := totals[key.whole()]
	if !known && len(totals) >= MaxPolicies {
		return
	}
	for _, b := range t.minutes {
		sum.Add(b.Counts)
	}
	totals[key.whole()] = sum
}

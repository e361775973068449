// Package usage counts the outcomes of checks, for charts and dashboards: by
// minute for each policy and tenant, in total, and the latest refusals.
//
// A check only adds to a tally in memory. Everything is bounded, and none of it
// decides anything: the counters that limits go by are elsewhere.
package usage

import (
	"cmp"
	"context"
	"hash/maphash"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	// MaxTenants bounds the pairs of policy and tenant that get a history in any
	// one hour. Checks of the others count only towards their policy.
	MaxTenants = 4096

	// MaxPolicies bounds the policies that are counted. Only inline policies,
	// whose names callers choose, come near it.
	MaxPolicies = 1024

	// Interval is how often counts are stored.
	Interval = time.Minute

	// SharedInterval replaces Interval where other nodes add their counts, and
	// so is how far those lag in a history.
	SharedInterval = 10 * time.Second

	shards = 16
	minute = int64(time.Minute / time.Millisecond)
	hour   = 60 * minute
)

// An Event is the outcome of one check.
type Event struct {
	Wall                    int64 // Unix milliseconds
	Namespace, Policy       string
	Tenant, Caller, Address string
	Limit                   string // that had no room, if any
	Outcome                 core.Outcome
}

// Counts are checks by outcome.
type Counts struct {
	Allowed     int64 // exempt ones too
	Refused     int64 // blocked ones too
	WouldRefuse int64 // let through by a dry run
}

// Add adds more to c.
func (c *Counts) Add(more Counts) {
	c.Allowed += more.Allowed
	c.Refused += more.Refused
	c.WouldRefuse += more.WouldRefuse
}

// A Recorder is safe for concurrent use.
type Recorder struct {
	system backend.Namespace
	clock  func() time.Time
	logger *slog.Logger
	seed   maphash.Seed
	shards [shards]shard
	serial atomic.Uint64 // orders refusals

	// storing is held while counts are on their way from the shards to the back
	// end, so that a reader finds each in exactly one of the two.
	storing sync.Mutex
	totals  map[series]Counts // of what has left the shards

	stop context.CancelFunc
	done chan struct{}
}

// A series is a policy and one tenant, or with no tenant the whole policy.
type series struct{ namespace, policy, tenant string }

func (s series) whole() series { return series{namespace: s.namespace, policy: s.policy} }

type shard struct {
	mu       sync.Mutex
	tallies  map[series]*tally // one without a tenant holds only what no other does
	tenants  int               // tallies with a tenant
	sum      Counts            // of every check, whether or not it has a tally
	refusals ring

	// recent finds most tallies by the hash that found the shard, and so spares
	// a check the hashing of all three names.
	recent [4 * MaxTenants / shards]*tally
}

// A tally holds the counts of a series that are not yet stored.
type tally struct {
	series
	minutes []bucket
	hour    int64 // of its last use
}

type bucket struct {
	minute int64 // since 1970
	Counts
}

// Open returns a recorder that stores its history in the system namespace at each
// interval, until it is closed.
func Open(system backend.Namespace, interval time.Duration, clock func() time.Time, logger *slog.Logger) *Recorder {
	ctx, stop := context.WithCancel(context.Background())
	r := &Recorder{
		system: system, clock: clock, logger: logger, seed: maphash.MakeSeed(),
		totals: map[series]Counts{}, stop: stop, done: make(chan struct{}),
	}
	for i := range r.shards {
		r.shards[i].tallies = map[series]*tally{}
	}
	go func() {
		defer close(r.done)
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for open := true; open; {
			select {
			case <-ticker.C:
			case <-ctx.Done():
				open = false
			}
			r.store()
		}
	}()
	return r
}

// Close stores what is left. Call it before closing the back end.
func (r *Recorder) Close() {
	r.stop()
	<-r.done
}

// Record counts an event. It does not call the back end, and keeps none of the
// event's strings.
func (r *Recorder) Record(e *Event) {
	var one Counts
	switch e.Outcome {
	case core.Allowed, core.Exempt:
		one.Allowed = 1
	case core.WouldRefuse:
		one.WouldRefuse = 1
	default:
		one.Refused = 1
	}

	hash := maphash.String(r.seed, cmp.Or(e.Tenant, e.Caller, e.Address))
	s := &r.shards[hash%shards]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sum.Add(one)
	key, recent := series{e.Namespace, e.Policy, e.Tenant}, &s.recent[hash/shards%uint64(len(s.recent))]
	if *recent == nil || (*recent).series != key {
		*recent = s.tally(key)
	}
	if t := *recent; t != nil {
		t.minutes = addTo(t.minutes, bucket{e.Wall / minute, one})
		t.hour = e.Wall / hour
	}
	if one.Allowed == 0 {
		s.refusals.push(r.serial.Add(1), e)
	}
}

// Sum returns the count of all checks since the recorder was opened.
func (r *Recorder) Sum() (sum Counts) {
	for i := range r.shards {
		s := &r.shards[i]
		s.mu.Lock()
		sum.Add(s.sum)
		s.mu.Unlock()
	}
	return sum
}

// tally returns where to count key, or nil if there is no room at all.
func (s *shard) tally(key series) *tally {
	if t := s.tallies[key]; t != nil {
		return t
	}
	switch {
	case key.tenant == "" && len(s.tallies)-s.tenants >= MaxPolicies:
		return nil
	case key.tenant != "" && s.tenants >= MaxTenants/shards:
		return s.tally(key.whole())
	case key.tenant != "":
		s.tenants++
	}
	t := &tally{series: series{strings.Clone(key.namespace), strings.Clone(key.policy), strings.Clone(key.tenant)}}
	s.tallies[t.series] = t
	return t
}

// addTo adds b to the bucket of its minute, which is nearly always the last.
func addTo(buckets []bucket, b bucket) []bucket {
	for i := len(buckets) - 1; i >= 0; i-- {
		if buckets[i].minute == b.minute {
			buckets[i].Add(b.Counts)
			return buckets
		}
	}
	return append(buckets, b)
}

// eachTally visits every tally with its shard locked.
func (r *Recorder) eachTally(visit func(s *shard, key series, t *tally)) {
	for i := range r.shards {
		s := &r.shards[i]
		s.mu.Lock()
		for key, t := range s.tallies {
			visit(s, key, t)
		}
		s.mu.Unlock()
	}
}

// Now returns the time by which the store goes.
func (r *Recorder) Now() time.Time { return r.clock() }

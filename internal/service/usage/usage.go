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
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	// MaxPolicies bounds the policies that are counted. Only inline policies,
	// whose names callers choose, come near it.
	MaxPolicies = 1024

	// A shard that has used half of its room has the counts stored early, but no
	// sooner than a rest after the last time, as storing rewrites whole pages.
	shardRoom = 2 << 20
	rest      = 3 * time.Second
	tallySize = 112 // in memory, without the tenant's name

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
	Cost                    int64  // what that limit was asked for
	Outcome                 core.Outcome
	Known                   bool // the tenant is in the catalog or has an API key, so it is not made up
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

func (c *Counts) checks() int64 { return c.Allowed + c.Refused + c.WouldRefuse }

// A Recorder is safe for concurrent use.
type Recorder struct {
	system  backend.Namespace
	clock   func() time.Time
	logger  *slog.Logger
	seed    maphash.Seed
	shards  [shards]shard
	serial  atomic.Uint64 // orders refusals
	crowded chan struct{}

	id        int64
	shared    bool          // other nodes add their counts
	maxMemory func() int64  // of a back end that evicts nothing; otherwise nil
	begun     chan struct{} // a shard has got its first count since they were stored
	noted     bool          // the back end has been told of that

	// storing is held while counts are on their way from the shards to the back
	// end, so that a reader finds each in exactly one of the two.
	storing sync.RWMutex
	unfiled map[book]*ledger // what has yet to be added to the stored ledgers
	noRows  atomic.Bool      // the last of the rows of format 1 has expired

	totaling sync.Mutex
	totals   map[policyID]Counts // of what has left the shards

	stop context.CancelFunc
	done chan struct{}
}

type policyID struct{ namespace, policy string }

type shard struct {
	mu       sync.Mutex
	groups   map[groupID]*group
	size     int    // of the tallies, in bytes
	sum      Counts // of every check, whether or not it has a tally
	refusals refusalSet
	latest   *group // spares most checks the hashing of its names
}

type groupID struct {
	policyID
	minute int64 // since 1970
}

// A group holds the counts of one policy and minute that are not yet stored.
type group struct {
	groupID
	whole   Counts
	tallies map[uint64]*tally // by [Recorder.keyOf] the tenant
	spilled bool              // some tenant got no tally
}

type tally struct {
	group  *group
	tenant string
	known  bool
	Counts
}

// Open returns a recorder that stores its history in the system namespace until it
// is closed. Shared says that other nodes do the same. MaxMemory is that of a
// [backend.Shared], or nil.
func Open(system backend.Namespace, shared bool, maxMemory func() int64, clock func() time.Time, logger *slog.Logger) *Recorder {
	ctx, stop := context.WithCancel(context.Background())
	r := &Recorder{
		system: system, clock: clock, logger: logger, seed: maphash.MakeSeed(), crowded: make(chan struct{}, 1),
		id: rand.Int64(), shared: shared, maxMemory: maxMemory, begun: make(chan struct{}, 1),
		unfiled: map[book]*ledger{}, totals: map[policyID]Counts{}, stop: stop, done: make(chan struct{}),
	}
	for i := range r.shards {
		r.shards[i].groups = map[groupID]*group{}
	}
	go r.keepStoring(ctx)
	return r
}

// interval is how often counts are stored, and so how far those of other nodes lag.
func (r *Recorder) interval() time.Duration {
	if r.shared {
		return 10 * time.Second
	}
	return time.Minute
}

func (r *Recorder) keepStoring(ctx context.Context) {
	defer close(r.done)
	ticker := time.NewTicker(r.interval())
	defer ticker.Stop()
	crowded, rested := r.crowded, (<-chan time.Time)(nil)
	for open := true; open; {
		select {
		case <-r.begun:
			r.noteUnsaved(true)
			continue
		case <-rested:
			crowded = r.crowded
			continue
		case <-ticker.C:
		case <-crowded:
		case <-ctx.Done():
			open = false
		}
		r.store()
		r.noteUnsaved(false)
		crowded, rested = nil, time.After(rest)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func drain(c <-chan struct{}) {
	select {
	case <-c:
	default:
	}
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

	key := r.keyOf(e.Tenant)
	s := &r.shards[key%shards]
	if e.Tenant == "" {
		s = &r.shards[maphash.String(r.seed, cmp.Or(e.Caller, e.Address))%shards]
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sum.Add(one)
	if len(s.groups) == 0 {
		signal(r.begun)
	}
	if g := s.group(groupID{policyID{e.Namespace, e.Policy}, e.Wall / minute}); g != nil {
		s.tally(g, key, e.Tenant, e.Known, r.crowded).Add(one)
		g.whole.Add(one)
	}
	if one.Allowed == 0 {
		s.refusals.add(r.seed, r.serial.Add(1), e)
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

// keyOf returns a tenant's 64-bit hash under a secret seed, or zero for none. Among
// many tenants, comparing their names too would double a check's cache misses.
func (r *Recorder) keyOf(tenant string) uint64 {
	if tenant == "" {
		return 0
	}
	return maphash.String(r.seed, tenant)
}

// group returns nil if there is no room for another.
func (s *shard) group(id groupID) *group {
	if s.latest != nil && s.latest.groupID == id {
		return s.latest
	}
	g := s.groups[id]
	if g == nil && len(s.groups) < 2*MaxPolicies { // an interval touches two minutes
		id.policyID = policyID{strings.Clone(id.namespace), strings.Clone(id.policy)}
		g = &group{groupID: id, tallies: map[uint64]*tally{}}
		s.groups[id] = g
	}
	s.latest = g
	return g
}

// tally returns where to count a check. The tally without a tenant takes the checks
// that count only towards their policy.
func (s *shard) tally(g *group, key uint64, tenant string, known bool, crowded chan<- struct{}) *tally {
	if t := g.tallies[key]; t != nil {
		t.known = t.known || known
		return t
	}
	if s.size >= roomFor(known, shardRoom) && tenant != "" {
		g.spilled = true
		return s.tally(g, 0, "", false, crowded)
	}
	if s.size += tallySize + len(tenant); s.size >= shardRoom/2 {
		signal(crowded)
	}
	t := &tally{group: g, tenant: strings.Clone(tenant), known: known}
	g.tallies[key] = t
	return t
}

// eachGroup visits every group with its shard locked.
func (r *Recorder) eachGroup(visit func(*group)) {
	for i := range r.shards {
		s := &r.shards[i]
		s.mu.Lock()
		for _, g := range s.groups {
			visit(g)
		}
		s.mu.Unlock()
	}
}

// takeGroups empties the shards.
func (r *Recorder) takeGroups() (taken []*group) {
	r.totaling.Lock()
	defer r.totaling.Unlock()
	drain(r.begun)
	for i := range r.shards {
		s := &r.shards[i]
		s.mu.Lock()
		for _, g := range s.groups {
			taken = append(taken, g)
			addToTotals(r.totals, g)
		}
		clear(s.groups)
		s.latest, s.size = nil, 0
		s.mu.Unlock()
	}
	drain(r.crowded)
	return taken
}

// Now returns the time by which the store goes.
func (r *Recorder) Now() time.Time { return r.clock() }

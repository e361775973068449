package valkeystore

import (
	"cmp"
	"fmt"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// Valkey must not evict, and does not say what its memory holds. So each pool
// stops growing at a percentage of maxmemory, the least needed one first.
var (
	ceilings = [share.Pools]int64{
		share.Cache: 70, share.Keys: 80, share.Jobs: 88,
		share.Records: 92, share.Counters: 97, share.Leases: 97, share.Revocations: 97,
	}
	counterCeilings = [...]int64{backend.Stranger: 83, backend.Returning: 86, backend.Customer: 89, backend.Billed: 95, backend.Listed: 97}
)

const (
	leeway      = 4 // the percentage by which a value that exists may grow past its ceiling
	lastStretch = 8 // of the room for records
)

var refusals = func() (errs [share.Pools]error) {
	for pool := range share.Pool(share.Pools) {
		errs[pool] = fmt.Errorf("%w: %s have used their share of Valkey's maxmemory", backend.ErrNoRoom, pool.Contents())
	}
	return errs
}()

var errOverShare = fmt.Errorf("%w: the tenant's idempotency records have used their share of Valkey's maxmemory", backend.ErrNoRoom)

var errStranger = fmt.Errorf("%w: what is left of Valkey's maxmemory is kept for clients that have had a success", backend.ErrNoRoom)

// room is the memory of one primary: what the latest survey found, and what this
// node has added since.
type room struct {
	limit, surveyed atomic.Int64 // zero if there is no maxmemory
	drafted         atomic.Int64 // by jobs that have not finished
	written         atomic.Int64 // by those that have

	held fadingLedger // only the scheduler touches it
}

func (r *room) unsurveyed() int64 { return r.drafted.Load() + r.written.Load() }
func (r *room) used() int64       { return r.surveyed.Load() + r.unsurveyed() }

// below returns the room that is left below a percentage of the limit.
func (r *room) below(percent int64) int64 { return r.limit.Load()*percent/100 - r.used() }

// note takes a survey's findings, which include so much of what was written.
func (r *room) note(info info, written int64) {
	r.limit.Store(info.number("maxmemory"))
	r.surveyed.Store(info.number("used_memory") - info.number("mem_not_counted_for_evict"))
	r.written.Add(-written)
}

// footprint estimates what Valkey takes for a value.
func footprint(key []byte, v backend.Value) int64 {
	if v.Kind == backend.None {
		return 0
	}
	return int64(len(key)+len(v.Data))*9/8 + 150
}

func (t *tx) primary(c *cell) *server { return t.scheduler.store.topology.primaryOf(c.slot) }

func (t *tx) Admit(key []byte, kind backend.Kind, d backend.Durability) error {
	return t.admit(key, backend.Value{Kind: kind}, d)
}

func (t *tx) AdmitRecord(key, data []byte, d backend.Durability) error {
	return t.admit(key, backend.Value{Kind: backend.Record, Data: data}, d)
}

func (t *tx) admit(key []byte, v backend.Value, d backend.Durability) error {
	if v.Kind == backend.None {
		return nil
	}
	c, s := t.cell(key), t.scheduler.store
	srv, exists := t.primary(c), c.value.Kind != backend.None
	if why := srv.forgetful.Load(); why != nil && *why != nil && d == backend.Synced && !exists {
		return *why
	}
	r, pool := &srv.room, share.PoolOf(key, v.Kind)
	if r.limit.Load() == 0 || t.job.call.space.base[len(s.prefix):] == systemBase && pool != share.Cache {
		return nil
	}
	free, refused := r.below(ceilings[pool]), false
	switch {
	case pool == share.Records:
		err := t.admitRecord(r, key, t.live(c), v)
		if err == nil {
			s.strangers.Note(key, t.live(c), v, t.now)
		}
		return err
	case exists && (pool == share.Counters || pool == share.Leases): // it may run its course
	case exists:
		refused = r.below(ceilings[pool]+leeway) <= 0
	case pool == share.Cache: // other nodes fill too, unseen until the next survey
		refused = free <= 3*r.unsurveyed()
	default:
		refused = share.Over(r.held.of(pool.Account(), t.now), free)
	}
	if refused {
		t.refuse(func() { s.refused[pool].Full(s.logger, pool.String()) })
		return refusals[pool]
	}
	return nil
}

func (t *tx) admitRecord(r *room, key []byte, old, v backend.Value) error {
	ask, ok := share.AskFor(key, old, v)
	if !ok {
		return nil
	}
	s, ceiling := t.scheduler.store, ceilings[share.Records]
	if ask.Answer() {
		ceiling += leeway
	}
	// The last stretch is for owners that hold little, so that no single one stops jobs.
	free := max(r.below(ceiling-lastStretch), r.below(ceiling)/16)
	strangers := s.strangers.Held(&ask, t.now) / int64(max(len(s.topology.primaries()), 1))
	verdict := ask.Judge(free, r.held.of(ask.Owner, t.now), r.held.of(ask.Member, t.now), strangers)
	if verdict == share.Fits {
		return nil
	}
	refusedAsk, name := ask, string(key)
	t.refuse(func() {
		refusedAsk.Note(verdict, []byte(name), &s.refused[share.Records], s.logger, share.Records.String())
	})
	switch verdict {
	case share.OverShare:
		return errOverShare
	case share.Stranger:
		return errStranger
	}
	return refusals[share.Records]
}

func (t *tx) Crowded(key []byte, standing backend.Standing) bool {
	r, s := &t.primary(t.cell(key)).room, t.scheduler.store
	if r.limit.Load() == 0 || r.below(counterCeilings[standing]) > 0 {
		return false
	}
	t.refuse(func() { s.refused[share.Counters].OverShare(s.logger, share.Counters.String(), share.Newcomers) })
	return true
}

// refuse has a refusal noted if this is the run that is kept.
func (t *tx) refuse(note func()) { t.job.spending.refusal = note }

// spending is what the latest run of a job means for the room.
type spending struct {
	room    *room
	bytes   int64
	refusal func()
}

// discard forgets a run that is not kept.
func (s *spending) discard() {
	if s.room != nil {
		s.room.drafted.Add(-s.bytes)
	}
	*s = spending{}
}

// keep counts a run as written.
func (s *spending) keep() {
	if s.room != nil {
		s.room.written.Add(s.bytes)
	}
	if s.refusal != nil {
		s.refusal()
	}
	s.discard()
}

// spend counts the replacement of a cell's value by v.
func (t *tx) spend(c *cell, key []byte, v backend.Value) {
	r, old := &t.primary(c).room, c.value
	growth := footprint(key, v) - footprint(key, old)
	if r.limit.Load() == 0 || growth == 0 {
		return
	}
	if s := &t.job.spending; growth > 0 {
		s.room, s.bytes = cmp.Or(s.room, r), s.bytes+growth
		s.room.drafted.Add(growth)
		t.scheduler.store.surveyIfBusy(r)
	}
	t.charge(r, key, t.live(c), -1)
	t.charge(r, key, v, 1)
}

func (t *tx) charge(r *room, key []byte, v backend.Value, times int64) {
	var to share.Accounts
	switch pool := share.PoolOf(key, v.Kind); {
	case v.Kind == backend.None:
		return
	case pool == share.Records:
		to = share.AccountsOf(key, v.Data)
	case pool == share.Leases || pool == share.Revocations:
		to.Owner = pool.Account()
	default:
		return
	}
	bytes, now, until := times*footprint(key, v), t.now, v.Expires
	r.held.add(to, bytes, now, until)
	t.OnDiscard(func() { r.held.add(to, -bytes, now, until) })
}

// surveyIfBusy asks for a survey once this node alone has used much of the room
// below the next ceiling.
func (s *Store) surveyIfBusy(r *room) {
	free := r.below(ceilings[share.Cache])
	if free <= 0 {
		free = r.below(ceilings[share.Records]) / 2
	}
	if 8*r.unsurveyed() > free {
		signal(s.nudged)
	}
}

// AdmitJob implements [backend.Scripted].
func (n *namespace) AdmitJob(key string, size int) error {
	s := n.store
	r := &s.topology.primaryOf(s.topology.slotOf(n.nativePrefix() + key)).room
	if r.limit.Load() == 0 {
		return nil
	}
	if r.below(ceilings[share.Jobs]) <= 0 {
		s.refused[share.Jobs].Full(s.logger, share.Jobs.String())
		return refusals[share.Jobs]
	}
	r.written.Add(int64(size))
	s.surveyIfBusy(r)
	return nil
}

// MaxMemory implements [backend.Shared].
func (s *Store) MaxMemory() (lowest int64) {
	for _, srv := range s.topology.primaries() {
		if limit := srv.room.limit.Load(); limit != 0 {
			lowest = min(cmp.Or(lowest, limit), limit)
		}
	}
	return lowest
}

// pools gives each pool the memory of the fullest primary, and its own ceiling there.
func (s *Store) pools() []stats.Pool {
	var used, limit int64
	for _, srv := range s.topology.primaries() {
		if u, l := srv.room.used(), srv.room.limit.Load(); limit == 0 && (l != 0 || u > used) || l != 0 && 1000*u/l > 1000*used/limit {
			used, limit = u, l
		}
	}
	pools := make([]stats.Pool, share.Pools)
	for pool := range share.Pool(share.Pools) {
		pools[pool] = stats.Pool{
			Name: pool.String(), Used: used, Bound: limit * ceilings[pool] / 100,
			Elastic: pool == share.Cache, Refused: s.refused[pool].Read(),
		}
	}
	return pools
}

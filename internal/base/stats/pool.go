package stats

import (
	"cmp"
	"log/slog"
	"sync/atomic"
	"time"
)

// A Pool is room of one kind, which has a bound of its own.
type Pool struct {
	Name        string // a metric's label, such as "counters"
	Used, Bound int64  // in bytes. The pool refuses everyone at Bound; zero means that there is none

	// Elastic says that being full is no fault: what does not fit is evicted, waits or goes elsewhere.
	Elastic bool

	Refused
}

// A PoolState says how a pool is doing.
type PoolState string

// The states, from best to worst.
const (
	PoolOK       PoolState = "ok"
	PoolLow      PoolState = "low"      // it is lowPercent full
	PoolRefusing PoolState = "refusing" // it has turned somebody away lately
	PoolFull     PoolState = "full"
)

// lowPercent is short of the least at which a lone client is over its share.
const lowPercent = 60

// State returns the worst state that holds.
func (p Pool) State() PoolState {
	bounded := p.Bound > 0
	switch {
	case p.Elastic:
		return PoolOK
	case bounded && p.Used >= p.Bound:
		return PoolFull
	case p.Lately:
		return PoolRefusing
	case bounded && float64(p.Used)*100 >= float64(p.Bound)*lowPercent:
		return PoolLow
	}
	return PoolOK
}

// Readiness is the answer of a process that can serve. Lack of room only degrades
// it: every node would lack it at once, and they still serve everybody else.
type Readiness struct {
	Status string               `json:"status"`
	Pools  map[string]PoolState `json:"pools,omitempty"` // that are not OK
}

// ReadinessOf returns the readiness of a process with these pools.
func ReadinessOf(pools []Pool) Readiness {
	r := Readiness{Status: "ok", Pools: map[string]PoolState{}}
	for _, p := range pools {
		if state := p.State(); state != PoolOK {
			r.Status, r.Pools[p.Name] = "degraded", state
		}
	}
	return r
}

// Refused is what a pool has turned away since the start.
type Refused struct {
	Full      int64 // requests that found no room, whoever sent them
	OverShare int64 // requests whose sender had its share already
	Lately    bool  // there was one of either in the last minute
}

// Refusals counts and logs what one pool turns away. The zero value is ready,
// and is safe for concurrent use.
type Refusals struct {
	full, overShare refusalCount
}

const (
	refusalLogGap = 10 * time.Second
	lately        = time.Minute
)

type refusalCount struct {
	total          atomic.Int64
	latest, logged atomic.Pointer[time.Time]
}

// Full notes a request for which the pool had no room. A nil logger is the default one.
func (r *Refusals) Full(logger *slog.Logger, pool string) {
	if total, due := r.full.add(); due {
		cmp.Or(logger, slog.Default()).Error("out of room", "pool", pool, "refusals", total)
	}
}

// OverShare notes a request that was refused so that others keep their room.
// Who names the tenant or client in the log, so it must be no secret.
func (r *Refusals) OverShare(logger *slog.Logger, pool, who string) {
	if total, due := r.overShare.add(); due {
		cmp.Or(logger, slog.Default()).Warn("over its share", "pool", pool, "who", who, "refusals", total)
	}
}

// add counts a refusal, and reports whether a log line is due.
func (c *refusalCount) add() (total int64, due bool) {
	now, logged := time.Now(), c.logged.Load()
	c.latest.Store(&now)
	return c.total.Add(1), (logged == nil || now.Sub(*logged) >= refusalLogGap) && c.logged.CompareAndSwap(logged, &now)
}

func (c *refusalCount) recent() bool {
	latest := c.latest.Load()
	return latest != nil && time.Since(*latest) < lately
}

// Read returns the counts.
func (r *Refusals) Read() Refused {
	return Refused{Full: r.full.total.Load(), OverShare: r.overShare.total.Load(), Lately: r.full.recent() || r.overShare.recent()}
}

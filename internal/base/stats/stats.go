// Package stats holds the counters of a server: what its operations answered,
// how long requests took, and how many connections are open.
//
// Counting allocates nothing, and each processor keeps to a stripe of its own,
// so it contends with nobody. Reading adds the stripes up.
package stats

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// An Event is an answer of the store that is worth counting.
type Event uint8

// The events. Checks of policies are counted by package usage.
const (
	LimitAllowed Event = iota
	LimitRefused

	ClaimAcquired
	ClaimReplayed
	ClaimPending
	ClaimConflict // another request, or another credential
	ClaimUnknown

	CacheHit   // the value was fresh
	CacheSaved // it was not, and the reader got a stale copy or another's fill
	CacheLoad  // the reader was told to rebuild it
	CacheMiss  // the reader got neither a value nor the claim
	CacheFill  // a value was stored

	events
)

// A Protocol is a way into the server. Gateway checks use the connections of HTTP.
type Protocol uint8

// The protocols.
const (
	RESP Protocol = iota
	HTTP
	Gateway
	GRPC

	Protocols // how many there are
)

func (d Protocol) String() string { return [Protocols]string{"resp", "http", "gateway", "grpc"}[d] }

const buckets = 17

// Bounds returns the upper bounds of the latency buckets. One more bucket holds the rest.
func Bounds() [buckets - 1]time.Duration {
	const us, ms = time.Microsecond, time.Millisecond
	return [...]time.Duration{
		10 * us, 25 * us, 50 * us, 100 * us, 250 * us, 500 * us,
		ms, 2500 * us, 5 * ms, 10 * ms, 25 * ms, 50 * ms, 100 * ms, 250 * ms, 500 * ms, time.Second,
	}
}

type stripe struct {
	events  [events]atomic.Int64
	latency [Protocols]struct {
		counts [buckets]atomic.Int64
		sum    atomic.Int64
	}
	_ [128]byte // keeps the next stripe off these cache lines
}

// Counters are safe for concurrent use.
type Counters struct {
	stripes [64]stripe
	near    sync.Pool // of stripes, as a pool hands each processor what it last put back
	dealt   atomic.Uint32

	connections [Protocols]atomic.Int64
	started     time.Time
}

// New returns counters at zero.
func New() *Counters {
	c := &Counters{started: time.Now()}
	c.near.New = func() any { return &c.stripes[c.dealt.Add(1)%uint32(len(c.stripes))] }
	return c
}

// Add counts an event.
func (c *Counters) Add(e Event) { c.AddMany(e, 1) }

// AddMany counts an event n times.
func (c *Counters) AddMany(e Event, n int64) {
	s := c.near.Get().(*stripe)
	s.events[e].Add(n)
	c.near.Put(s)
}

// Uptime is the clock that requests are timed by. It costs half of [time.Now].
func (c *Counters) Uptime() time.Duration { return time.Since(c.started) }

// Served counts a request that began at the given [Counters.Uptime] and ends now.
func (c *Counters) Served(protocol Protocol, began time.Duration) {
	took, bounds := c.Uptime()-began, Bounds()
	bucket, _ := slices.BinarySearch(bounds[:], took)
	s := c.near.Get().(*stripe)
	s.latency[protocol].counts[bucket].Add(1)
	s.latency[protocol].sum.Add(int64(took))
	c.near.Put(s)
}

// Connected changes the number of open connections by delta.
func (c *Counters) Connected(protocol Protocol, delta int64) { c.connections[protocol].Add(delta) }

// Totals are the counters at about one moment.
type Totals struct {
	Events      [events]int64
	Latency     [Protocols]Histogram
	Connections [Protocols]int64
	Uptime      time.Duration
}

// A Histogram counts requests by the first of [Bounds] that they kept to.
type Histogram struct {
	Counts [buckets]int64
	Sum    time.Duration
}

// Totals adds up the stripes.
func (c *Counters) Totals() Totals {
	t := Totals{Uptime: c.Uptime()}
	for i := range c.stripes {
		s := &c.stripes[i]
		for e := range events {
			t.Events[e] += s.events[e].Load()
		}
		for protocol := range Protocols {
			t.Latency[protocol].Sum += time.Duration(s.latency[protocol].sum.Load())
			for b := range buckets {
				t.Latency[protocol].Counts[b] += s.latency[protocol].counts[b].Load()
			}
		}
	}
	for protocol := range Protocols {
		t.Connections[protocol] = c.connections[protocol].Load()
	}
	return t
}

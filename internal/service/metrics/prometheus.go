package metrics

import (
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/service/usage"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// New returns a registry with the figures of n, the Go runtime and the process.
// A process without a node of its own gives nil.
func New(n *node.Node) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	registry.MustRegister(collector{n})
	return registry
}

type collector struct{ node *node.Node }

// Describe sends nothing, since which metrics there are depends on the catalog and the back end.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(ch chan<- prometheus.Metric) {
	out := sink(ch)
	out.pools(c.node.Pools())
	if c.node == nil {
		return
	}
	f := Read(c.node)
	out.outcomes(describe("checks_total", "Checks of policies and single limits.", "outcome"), f.Checks)
	policies := describe("policy_checks_total", "Checks of each policy in the catalog.", "outcome", "policy")
	for name, counts := range f.Policies {
		out.outcomes(policies, counts, name)
	}
	out.events(f.Totals)
	out.protocols(f.Totals)
	var healthy int64
	if f.Healthy {
		healthy = 1
	}
	out.gauge(describe("store_healthy", "1 while writes can be made durable."), healthy)
	if f.Store != nil {
		out.store(f.Store)
	}

	// A store that does not answer must not cost the scrape its other figures.
	ctx, cancel := context.WithTimeout(c.node.Life, 2*time.Second)
	defer cancel()
	if n, err := c.node.Backend.UnknownOutcomes(ctx); err == nil {
		out.gauge(describe("idempotency_unknown_outcomes", "Records that are held until someone settles them."), n)
	}
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("penstock_"+name, help, labels, nil)
}

type sink chan<- prometheus.Metric

func (s sink) counter(d *prometheus.Desc, value int64, labels ...string) {
	s <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(value), labels...)
}

func (s sink) gauge(d *prometheus.Desc, value int64, labels ...string) {
	s <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...)
}

func (s sink) outcomes(d *prometheus.Desc, c usage.Counts, labels ...string) {
	for outcome, n := range map[string]int64{"allowed": c.Allowed, "refused": c.Refused, "would_refuse": c.WouldRefuse} {
		s.counter(d, n, append([]string{outcome}, labels...)...)
	}
}

func (s sink) events(t stats.Totals) {
	claims := describe("idempotency_claims_total", "Claims on idempotency keys, by what they found.", "outcome")
	for outcome, e := range map[string]stats.Event{
		"acquired": stats.ClaimAcquired, "replayed": stats.ClaimReplayed, "pending": stats.ClaimPending,
		"conflict": stats.ClaimConflict, "unknown": stats.ClaimUnknown,
	} {
		s.counter(claims, t.Events[e], outcome)
	}
	reads := describe("cache_reads_total", "Reads of the cache, by what the reader got.", "outcome")
	for outcome, e := range map[string]stats.Event{
		"hit": stats.CacheHit, "saved": stats.CacheSaved, "load": stats.CacheLoad, "miss": stats.CacheMiss,
	} {
		s.counter(reads, t.Events[e], outcome)
	}
	s.counter(describe("cache_fills_total", "Values stored in the cache."), t.Events[stats.CacheFill])
}

func (s sink) protocols(t stats.Totals) {
	connections := describe("connections", "Open connections.", "door")
	latency := describe("request_duration_seconds", "Time to answer, disk included. A RESP pipeline counts once, and waits are left out.", "door")
	for protocol := range stats.Protocols {
		if protocol != stats.Gateway {
			s.gauge(connections, t.Connections[protocol], protocol.String())
		}
		h, bounds := t.Latency[protocol], stats.Bounds()
		count, within := uint64(0), map[float64]uint64{}
		for i, n := range h.Counts {
			if count += uint64(n); i < len(bounds) {
				within[bounds[i].Seconds()] = count
			}
		}
		s <- prometheus.MustNewConstHistogram(latency, count, h.Sum.Seconds(), within, protocol.String())
	}
}

func (s sink) pools(pools []stats.Pool) {
	used := describe("pool_used_bytes", "What a pool holds.", "pool", "elastic")
	bound := describe("pool_bound_bytes", "What a pool may hold now, or 0 if it has no bound.", "pool", "elastic")
	refusals := describe("pool_refusals_total", "What a pool has turned away.", "pool", "elastic", "reason")
	for _, p := range pools {
		elastic := strconv.FormatBool(p.Elastic)
		s.gauge(used, p.Used, p.Name, elastic)
		s.gauge(bound, p.Bound, p.Name, elastic)
		s.counter(refusals, p.Full, p.Name, elastic, "full")
		s.counter(refusals, p.OverShare, p.Name, elastic, "over_share")
	}
}

func (s sink) store(k *backend.Stats) {
	s.gauge(describe("keys", "Keys in memory and on disk."), k.Keys)
	s.gauge(describe("memory_bytes", "Memory that keys and values take."), k.Memory)
	s.gauge(describe("memory_max_bytes", "The bound on that memory, or 0 if there is none."), k.MaxMemory)
	s.gauge(describe("disk_bytes", "What the data directory holds."), k.Disk)
	s.gauge(describe("waiters", "Operations that are waiting for a key."), k.Parked)
	s.counter(describe("evictions_total", "Cache entries dropped to make room."), k.Evicted)
	s.counter(describe("expirations_total", "Keys dropped at the end of their life."), k.Expired)
}

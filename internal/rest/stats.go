package rest

import (
	"bytes"
	"context"
	"net/http"
	"time"

	"github.com/prometheus/common/expfmt"

	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/rest/oapi"
	"github.com/penstock-gateway/penstock/internal/service/metrics"
)

func (s *session) GetStats(context.Context, oapi.GetStatsRequestObject) (oapi.GetStatsResponseObject, error) {
	f, bounds := metrics.Read(s.Node), stats.Bounds()
	e := &f.Events
	shown := oapi.GetStats200JSONResponse{
		UptimeMs: f.Uptime.Milliseconds(), Healthy: f.Healthy,
		Checks: oapi.CheckStats{Allowed: f.Checks.Allowed, Refused: f.Checks.Refused, WouldRefuse: f.Checks.WouldRefuse},
		Claims: oapi.ClaimStats{
			Acquired: e[stats.ClaimAcquired], Replayed: e[stats.ClaimReplayed], Pending: e[stats.ClaimPending],
			Conflict: e[stats.ClaimConflict], Unknown: e[stats.ClaimUnknown],
		},
		Cache: oapi.CacheStats{
			Hits: e[stats.CacheHit], LoadsSaved: e[stats.CacheSaved], Loads: e[stats.CacheLoad],
			Misses: e[stats.CacheMiss], Fills: e[stats.CacheFill],
		},
		LatencyBoundsUs: mapped(bounds[:], time.Duration.Microseconds),
		Pools:           mapped(s.Node.Pools(), showPool),
	}
	for protocol := range stats.Protocols {
		shown.Doors = append(shown.Doors, oapi.DoorStats{
			Name: protocol.String(), Connections: f.Connections[protocol], LatencyCounts: f.Latency[protocol].Counts[:],
		})
	}
	if k := f.Store; k != nil {
		shown.Store = &oapi.StoreStats{
			Keys: k.Keys, MemoryBytes: k.Memory, MaxMemoryBytes: k.MaxMemory, DiskBytes: k.Disk, Durable: k.Durable,
			Waiters: k.Parked, Evictions: k.Evicted, Expirations: k.Expired,
		}
	}
	return shown, nil
}

func showPool(p stats.Pool) oapi.PoolStats {
	return oapi.PoolStats{
		Name: p.Name, State: string(p.State()), Elastic: p.Elastic,
		UsedBytes: p.Used, BoundBytes: p.Bound, RefusedFull: p.Full, RefusedOverShare: p.OverShare,
	}
}

func (s *session) readiness() oapi.Health {
	r := stats.ReadinessOf(s.Node.Pools())
	shown := oapi.Health{Status: r.Status, Pools: map[string]string{}}
	for name, state := range r.Pools {
		shown.Pools[name] = string(state)
	}
	return shown
}

func (s *session) GetMetrics(context.Context, oapi.GetMetricsRequestObject) (oapi.GetMetricsResponseObject, error) {
	families, err := s.metrics().Gather()
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			return nil, err
		}
	}
	return exposition(text.Bytes()), nil
}

// An exposition is sent with the version of its format, which the generated reply would leave out.
type exposition []byte

func (e exposition) VisitGetMetricsResponse(w http.ResponseWriter) error {
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	_, err := w.Write(e)
	return err
}

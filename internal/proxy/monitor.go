package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/service/metrics"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/middleware"
)

// A monitor serves metrics and health on a port of their own, since every path
// of the main port belongs to the upstream.
type monitor struct {
	embedded *node.Node // nil with a server
	registry *prometheus.Registry
	stopping atomic.Bool
	refused  stats.Refusals // by the server, which logs them

	outcomes, storeErrors *prometheus.CounterVec
	duration              *prometheus.HistogramVec
	inFlight              prometheus.Gauge
}

func newMonitor(embedded *node.Node) *monitor {
	m := &monitor{embedded: embedded, registry: metrics.New(embedded)}
	add := promauto.With(m.registry)
	m.outcomes = add.NewCounterVec(prometheus.CounterOpts{
		Name: "penstock_proxy_outcomes_total", Help: "Outcomes of the routes' limits, idempotency and cache.",
	}, []string{"middleware", "outcome", "policy"})
	m.storeErrors = add.NewCounterVec(prometheus.CounterOpts{
		Name: "penstock_proxy_store_errors_total", Help: "Calls to the store that failed.",
	}, []string{"middleware"})
	m.duration = add.NewHistogramVec(prometheus.HistogramOpts{
		Name: "penstock_proxy_request_duration_seconds", Help: "Time to the end of the answer, the upstream's included.",
		Buckets: []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
	}, []string{"code"})
	m.inFlight = add.NewGauge(prometheus.GaugeOpts{Name: "penstock_proxy_requests_in_flight", Help: "Requests under way."})

	// An alert on an increase misses the first event of a series that was absent before.
	m.outcomes.WithLabelValues(string(middleware.KindIdempotency), middleware.IdempotencyUnknown, "")
	for _, kind := range []middleware.Kind{middleware.KindLimit, middleware.KindIdempotency, middleware.KindCache} {
		m.storeErrors.WithLabelValues(string(kind))
	}
	return m
}

// expect starts the series that the routes may add to.
func (m *monitor) expect(routes []config.Route) {
	for i := range routes {
		for _, l := range routes[i].Limits {
			if l.UsageHeaders != nil || l.UsageJSON != nil {
				m.outcomes.WithLabelValues(string(middleware.KindLimit), middleware.LimitUsageMissing, l.Policy)
			}
		}
	}
}

func (m *monitor) count(e middleware.Event) {
	m.outcomes.WithLabelValues(string(e.Middleware), e.Outcome, e.Policy).Inc()
	if e.Err != nil && e.Outcome != middleware.IdempotencyUnresolved {
		m.storeErrors.WithLabelValues(string(e.Middleware)).Inc()
	}
	if m.embedded == nil && e.Middleware != middleware.KindCache && errors.Is(e.Err, core.ErrFull) {
		m.refused.Full(slog.New(slog.DiscardHandler), "")
	}
}

func (m *monitor) measure(next http.Handler) http.Handler {
	return promhttp.InstrumentHandlerInFlight(m.inFlight, promhttp.InstrumentHandlerDuration(m.duration, next))
}

// serve returns the port's address, and a function that closes it.
func (m *monitor) serve(address string, logger *slog.Logger, failed chan<- error) (string, func() error, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", nil, fmt.Errorf("--metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", healthy)
	mux.HandleFunc("GET /readyz", m.ready)
	server := &http.Server{
		Handler: mux, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 5 * time.Minute,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	go func() { failed <- server.Serve(netutil.LimitListener(listener, 1000)) }()
	return listener.Addr().String(), server.Close, nil
}

// ready ignores an outage of the server. The routes say what to do in one, and
// every proxy turning unready at once would take the whole service down.
func (m *monitor) ready(w http.ResponseWriter, _ *http.Request) {
	switch {
	case m.stopping.Load():
		problem.New(problem.Unavailable, "The proxy is stopping.").Write(w)
	case m.embedded != nil && m.embedded.Backend.Health() != nil:
		problem.New(problem.Unavailable, "The proxy's own store cannot make writes durable.").Write(w)
	default:
		w.Header().Set("Content-Type", "application/json")
		pools := append(m.embedded.Pools(), stats.Pool{Name: "server", Refused: m.refused.Read()})
		_ = json.NewEncoder(w).Encode(stats.ReadinessOf(pools)) // the prober has gone
	}
}

func healthy(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintln(w, `{"status":"ok"}`)
}

package command

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Config is what the commands need to know of their server.
type Config struct {
	Node   *node.Node
	Keys   access.Keys // nil lets everyone do everything
	Logger *slog.Logger

	// InFlight has the room for large replies. Nil means [inflight.RESP].
	InFlight *inflight.Pool

	// Keyspace is the commands to serve besides those of this package.
	Keyspace []Family

	// These are only reported, by INFO and CONFIG GET.
	Version        string
	MaxConnections int
	IdleTimeout    time.Duration
}

// Stats are the counters of a server, over all namespaces.
type Stats struct {
	Connections int64 // open now
	Blocked     int64 // of those, parked in a command
	Accepted    int64 // connections since the start
	Rejected    int64 // connections turned away at the limit
	Commands    int64 // since the start
}

// A Host is what the sessions of one server share.
type Host struct {
	Config
	table   *Table
	started time.Time
	runID   string

	accepted, rejected, commands atomic.Int64

	mu       sync.Mutex // guards sessions
	sessions map[int64]*Session
}

// NewHost returns a host without sessions.
func NewHost(cfg Config) *Host {
	if cfg.Keys == nil {
		cfg.Keys = noKeys{}
	}
	cfg.InFlight = cmp.Or(cfg.InFlight, inflight.RESP)
	var id [20]byte
	rand.Read(id[:])
	return &Host{
		Config:   cfg,
		table:    NewTable(cfg.Keyspace),
		started:  time.Now(),
		runID:    hex.EncodeToString(id[:]),
		sessions: make(map[int64]*Session),
	}
}

type noKeys struct{}

func (noKeys) Authenticate(secret string) (access.Grant, bool) {
	return access.Grant{Role: access.Admin, Namespace: backend.DefaultNamespace, Scripts: true}, secret == ""
}

// CountRejected notes a connection that was turned away.
func (h *Host) CountRejected() { h.rejected.Add(1) }

// Stats returns the counters.
func (h *Host) Stats() Stats {
	stats := Stats{Accepted: h.accepted.Load(), Rejected: h.rejected.Load(), Commands: h.commands.Load()}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sessions {
		stats.Connections++
		if s.parked.Load() {
			stats.Blocked++
		}
	}
	return stats
}

// sessionsIn returns the sessions of one namespace, oldest first.
func (h *Host) sessionsIn(namespace string) []*Session {
	h.mu.Lock()
	all := slices.Collect(maps.Values(h.sessions))
	h.mu.Unlock()
	all = slices.DeleteFunc(all, func(s *Session) bool { return s.profile().namespace != namespace })
	slices.SortFunc(all, func(a, b *Session) int { return cmp.Compare(a.id, b.id) })
	return all
}

// Package node opens and holds the parts that all the listeners of one process share.
package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/service/alerts"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/service/pubsub"
	"github.com/penstock-gateway/penstock/internal/service/queue"
	"github.com/penstock-gateway/penstock/internal/service/usage"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// Config says what to open. The zero value keeps everything in memory.
type Config struct {
	Dir       string
	Relaxed   bool  // no reply waits for the disk
	MaxMemory int64 // zero means no limit
	Logger    *slog.Logger
	Catalog   catalog.Static // from the config file or from options

	Clock func() time.Time // in place of the system's
	Wall  func() time.Time // in place of Clock as the wall clock, which may jump
	Disk  journal.Dir      // in place of Dir

	// Connect opens a shared back end in place of the embedded one, and Remote
	// names it in logs.
	Connect func(backend.SharedOptions) (backend.Shared, error)
	Remote  string

	// Existing is a node that an engine uses instead of opening its own.
	Existing *Node

	// Err is what was wrong with an option that filled this in.
	Err error
}

// Use returns the option that puts an engine on n. Closing that engine leaves n open.
func Use(n *Node) func(*Config) { return func(c *Config) { c.Existing = n } }

// A Node is an open store.
type Node struct {
	Backend  backend.Backend
	Shared   bool // other nodes may use the same back end
	Logger   *slog.Logger
	Catalog  *catalog.Catalog
	Policies *policy.Service
	Usage    *usage.Recorder
	Stats    *stats.Counters
	Events   pubsub.Hub
	Queues   queue.Store
	Alerts   *alerts.Relay
	Now      func() time.Time // the store's wall clock

	// Life ends when the node is closed.
	Life context.Context
	end  context.CancelFunc
}

// Open opens the store, recovering what its directory holds. It is the one place
// that chooses a back end, and fits the services to it.
func Open(cfg Config) (*Node, error) {
	if cfg.Err != nil {
		return nil, cfg.Err
	}
	n := &Node{Logger: cmp.Or(cfg.Logger, slog.Default()), Stats: stats.New()}
	open := n.openEmbedded
	if cfg.Connect != nil {
		open = n.openShared
	}
	if err := open(cfg); err != nil {
		return nil, err
	}
	n.Life, n.end = context.WithCancel(context.Background())
	return n, nil
}

func (n *Node) openEmbedded(cfg Config) error {
	if cfg.Disk == nil && cfg.Dir != "" {
		cfg.Disk = journal.OSDir(cfg.Dir)
	}
	keys, err := embedded.Open(embedded.Options{
		Dir: cfg.Disk, Relaxed: cfg.Relaxed, MaxMemory: cfg.MaxMemory,
		Resume: ops.Resume, Logger: n.Logger, Stats: n.Stats, Clock: cfg.Clock, Wall: cfg.Wall,
	})
	if err != nil {
		return err
	}
	n.Backend, n.Queues = keys, queue.Streams{}
	wall := time.Now
	if cfg.Wall != nil {
		wall = cfg.Wall
	} else if cfg.Clock != nil {
		wall = cfg.Clock
	}
	return n.openPolicies(cfg.Catalog, wall, nil)
}

func (n *Node) openShared(cfg Config) error {
	shared, err := cfg.Connect(backend.SharedOptions{Relaxed: cfg.Relaxed, Logger: n.Logger, Stats: n.Stats, Clock: cfg.Clock})
	if err != nil {
		return err
	}
	n.Backend, n.Queues, n.Shared = shared, queue.Remote{}, true
	if err := n.openPolicies(cfg.Catalog, shared.Now, shared.MaxMemory); err != nil {
		return err
	}
	n.Catalog.Follow(shared, n.Logger)
	n.Events.Share(shared)
	return nil
}

// openPolicies closes the back end if it fails.
func (n *Node) openPolicies(static catalog.Static, wall func() time.Time, maxMemory func() int64) (err error) {
	n.Now = wall
	system := n.Backend.Namespace(backend.SystemNamespace)
	if n.Catalog, err = catalog.Open(context.Background(), system, n.Shared, wall, static); err != nil {
		return errors.Join(err, n.Backend.Close())
	}
	n.Usage = usage.Open(system, n.Shared, maxMemory, wall, n.Logger)
	n.Alerts = alerts.Start(n.Backend, n.Queues, n.Catalog, n.Logger)
	n.Policies = policy.NewService(n.Catalog, n.Usage, n.Alerts)
	return nil
}

// Memory returns the bytes that keys and values take in this process.
func (n *Node) Memory() int64 { return n.Backend.Stats().Memory }

// Close makes everything durable and ends parked waits.
func (n *Node) Close() error {
	n.end()
	n.Alerts.Close()
	n.Usage.Close()
	n.Catalog.Close()
	return n.Backend.Close()
}

// Package node opens and holds the parts that all the doors of one process share.
package node

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/penstock-gateway/penstock/internal/backend"
	"github.com/penstock-gateway/penstock/internal/journal"
	"github.com/penstock-gateway/penstock/internal/keyspace"
	"github.com/penstock-gateway/penstock/internal/ops"
)

// Config says what to open. The zero value keeps everything in memory.
type Config struct {
	Dir       string
	Relaxed   bool  // no reply waits for the disk
	MaxMemory int64 // zero means no limit
	Logger    *slog.Logger

	Clock func() time.Time // in place of the system's
	Wall  func() time.Time // in place of Clock as the wall clock, which may jump
	Disk  journal.Dir      // in place of Dir

	// Shared is a node that an engine uses instead of opening its own.
	Shared *Node

	// Err is what was wrong with an option that filled this in.
	Err error
}

// Use returns the option that puts an engine on n. Closing that engine leaves n open.
func Use(n *Node) func(*Config) { return func(c *Config) { c.Shared = n } }

// A Node is an open store.
type Node struct {
	Backend  backend.Backend
	Keyspace *keyspace.Keyspace // the back end, if it is the embedded one
	Logger   *slog.Logger
}

// Open opens the store, recovering what its directory holds.
func Open(cfg Config) (*Node, error) {
	if cfg.Err != nil {
		return nil, cfg.Err
	}
	if cfg.Disk == nil && cfg.Dir != "" {
		cfg.Disk = journal.OSDir(cfg.Dir)
	}
	logger := cmp.Or(cfg.Logger, slog.Default())
	keys, err := keyspace.Open(keyspace.Options{
		Dir: cfg.Disk, Relaxed: cfg.Relaxed, MaxMemory: cfg.MaxMemory,
		Resume: ops.Resume, Logger: logger, Clock: cfg.Clock, Wall: cfg.Wall,
	})
	if err != nil {
		return nil, err
	}
	return &Node{Backend: keys, Keyspace: keys, Logger: logger}, nil
}

// Close makes everything durable and ends parked waits.
func (n *Node) Close() error { return n.Backend.Close() }

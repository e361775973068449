package engine

import (
	"fmt"
	"log/slog"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

// An Option configures [Open].
type Option func(*settings)

// settings is what options fill in. Only this module can name it.
type settings = node.Config

// Durability says how soon writes reach the disk. Limit counters and cache
// fills do so within a second in either mode, and a clean close loses nothing.
type Durability string

// The durability modes.
const (
	Standard Durability = "standard" // before the reply
	Relaxed  Durability = "relaxed"  // within a second
)

// WithDurability sets the durability mode. The default is [Standard].
func WithDurability(mode Durability) Option {
	return func(c *settings) {
		if mode != Standard && mode != Relaxed {
			c.Err = &core.InvalidError{Field: "durability", Reason: fmt.Sprintf("must be standard or relaxed, not %q", mode)}
		}
		c.Relaxed = mode == Relaxed
	}
}

// WithMaxMemory bounds the bytes that keys and values take. At the bound cache
// entries are evicted, and other new keys fail with [core.ErrFull]. The default,
// zero, sets no bound.
func WithMaxMemory(bytes int64) Option {
	return func(c *settings) {
		if bytes < 0 {
			c.Err = &core.InvalidError{Field: "max_memory", Reason: "must not be negative"}
		}
		c.MaxMemory = bytes
	}
}

// WithLogger sets where recovery and disk faults are reported. The default is
// [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(c *settings) { c.Logger = logger } }

// WithClock replaces the system's clock, for tests. Waits still sleep in real
// time; to control those too, open the engine inside [testing/synctest.Test].
func WithClock(now func() time.Time) Option { return func(c *settings) { c.Clock = now } }

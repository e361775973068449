// Package valkeystore is the back end that keeps its state in Valkey or Redis,
// so that any number of nodes can share it.
//
// Operations run here, in Go, on the node's last known copy of their keys. One
// script then compares that copy with the store and writes the outcome, or
// answers with the current state for another run. Operations that wait for the
// same keys go together as a [batch], and unrelated batches share a round trip.
// docs/reference/valkey.md has the design.
package valkeystore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

var (
	errClosed      = fmt.Errorf("%w: it is closed", core.ErrUnavailable)
	errTimeout     = fmt.Errorf("%w: Valkey is too slow, or other nodes keep changing the key", core.ErrUnavailable)
	errPartial     = fmt.Errorf("%w: some hash slots did not take the write, or did not say so", core.ErrUnavailable)
	errUnconfirmed = fmt.Errorf("%w: no replica confirmed the write", core.ErrUnavailable)
	errLost        = fmt.Errorf("%w: this node cannot reach Valkey", core.ErrUnavailable)
	errFull        = fmt.Errorf("%w: Valkey has no memory for this write", core.ErrFull)
)

func unavailable(err error) error {
	if err == nil || errors.Is(err, core.ErrUnavailable) {
		return err
	}
	return fmt.Errorf("%w: Valkey: %w", core.ErrUnavailable, err)
}

// A Store is one node's use of a Valkey deployment. It meets [backend.Shared].
type Store struct {
	settings
	logger *slog.Logger
	stats  *stats.Counters
	clock  clock

	topology  topology
	scheduler scheduler
	bus       bus
	open      openRecords
	filer     filer
	strangers share.Strangers
	scripts   sync.Map // of *script, by source

	health  atomic.Pointer[error]
	nudged  chan struct{} // asks for a survey now
	parked  atomic.Int64
	refused [share.Pools]stats.Refusals
	ctx     context.Context // ends at Close
	stop    context.CancelFunc
	running sync.WaitGroup
}

var _ backend.Shared = (*Store)(nil)

// Open connects to the deployment that address names. It refuses one that may
// evict keys, or lose them in a crash.
func Open(address string, opts backend.SharedOptions) (*Store, error) {
	cfg, err := parseURL(address)
	if err != nil {
		return nil, err
	}
	if opts.Relaxed {
		cfg.replicas = 0
	}
	s := &Store{settings: cfg, logger: cmp.Or(opts.Logger, slog.Default()), stats: opts.Stats, nudged: make(chan struct{}, 1)}
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.clock.start, s.clock.fake = time.Now(), opts.Clock
	s.topology.option = cfg.client
	s.scheduler.init(s)
	s.bus.init(s)
	s.open.init()
	s.filer.posted = make(chan struct{}, 1)
	if err := s.start(); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", Redact(address), err), s.Close())
	}
	return s, nil
}

// At returns a function that opens address, for a node's configuration. A node
// cannot call [Open] itself, or every engine would link the driver.
func At(address string) func(backend.SharedOptions) (backend.Shared, error) {
	return func(opts backend.SharedOptions) (backend.Shared, error) { return Open(address, opts) }
}

func (s *Store) start() error {
	ctx, cancel := context.WithTimeout(s.ctx, max(s.timeout, 10*time.Second))
	defer cancel()
	if err := s.topology.discover(ctx); err != nil {
		return unavailable(err)
	}
	if err := s.survey(ctx, false); err != nil {
		return err
	}
	lost, err := s.bus.subscribe(ctx)
	if err != nil {
		return unavailable(err)
	}
	s.running.Go(s.scheduler.loop)
	signal(s.nudged) // a replica that is slow must not stop the start, but should show at once
	s.running.Go(s.keepSurveying)
	s.running.Go(s.keepFiling)
	s.running.Go(s.keepReconciling)
	s.running.Go(s.keepWalking)
	s.running.Go(func() { s.bus.keepSubscribed(lost) })
	return nil
}

// Health implements [backend.Backend]. A cluster counts as well while any of its
// primaries answers, since taking this node out of service would help nobody.
func (s *Store) Health() error {
	if s.ctx.Err() != nil {
		return errClosed
	}
	if err := s.health.Load(); err != nil {
		return *err
	}
	return nil
}

// Lost implements [backend.Backend].
func (s *Store) Lost() error {
	if slices.ContainsFunc(s.topology.primaries(), func(srv *server) bool { return !srv.silent.Load() }) {
		return nil
	}
	return errLost
}

// Stats implements [backend.Backend].
func (s *Store) Stats() backend.Stats {
	return backend.Stats{Parked: s.parked.Load(), Pools: s.pools()}
}

// Names implements [backend.Backend]. No key is in this process.
func (s *Store) Names() []string { return nil }

// SetCaps implements [backend.Backend]. Valkey has its own memory limit.
func (s *Store) SetCaps(map[string]int64) {}

// Backup implements [backend.Backend].
func (s *Store) Backup(context.Context, io.Writer) error { return backend.ErrNoBackup }

// Now implements [backend.Shared].
func (s *Store) Now() time.Time { return time.UnixMilli(s.clock.millis()) }

// Close implements [backend.Backend]. Operations in flight fail.
func (s *Store) Close() error {
	s.stop()
	s.running.Wait()
	s.topology.close()
	return nil
}

// signal fills a channel with room for one, unless it is full already.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Package embedded is the embedded back end: keys in memory, behind sharded
// locks, with their changes in a journal. Completed idempotency records move on
// to an archive on disk.
//
// Locks are taken in this order: the registry of namespaces, shards in
// ascending order, a namespace's stamps, the tokens or a snapshot, the journal.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// Options configure a keyspace. The zero value keeps everything in memory.
type Options struct {
	Dir           journal.Dir
	Relaxed       bool  // no reply waits for the disk
	MaxMemory     int64 // zero means no limit
	SnapshotAfter int64 // see [journal.Options]
	Unmoved       bool  // records go to the archive and leave it only when asked
	Resume        ResumeFunc
	Logger        *slog.Logger
	Stats         *stats.Counters // gets what operations note; may be nil

	Clock func() time.Time // in place of the system's
	Wall  func() time.Time // in place of Clock as the wall clock, which may jump
}

// A ResumeFunc may revise a value that a start has recovered. Stopped is the
// last time that the journal knows of.
type ResumeFunc func(v backend.Value, stopped, now int64) (next backend.Value, changed bool)

// A Keyspace meets [backend.Backend].
type Keyspace struct {
	journal  *journal.Journal // nil in memory
	archive  *archive.Archive // likewise
	mover    mover
	relaxed  bool
	logger   *slog.Logger
	counters *stats.Counters
	clock    *clock
	txs      sync.Pool
	closed   atomic.Bool

	registry   sync.Mutex // held to add a namespace, or to keep all from being added
	namespaces atomic.Pointer[namespaces]

	closing      context.Context
	beginClosing context.CancelFunc
	close        func() error
	workers      sync.WaitGroup
	snapshotting chan struct{} // holds a value during a snapshot or a backup

	tokens  tokens
	usage   meter
	room    room
	evicted atomic.Int64
	expired atomic.Int64
	parked  atomic.Int64

	// Only the flusher touches these.
	drained       effects
	marked        journal.Position
	markedExpired int64
	markedSkew    int64
	unmarked      int
}

// namespaces is replaced, never changed.
type namespaces struct {
	byName map[string]*Namespace
	all    []*Namespace
}

var errClosed = fmt.Errorf("%w: closed", core.ErrUnavailable)

func newKeyspace(opts Options) *Keyspace {
	k := &Keyspace{
		relaxed:      opts.Relaxed,
		logger:       cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		snapshotting: make(chan struct{}, 1),
		counters:     opts.Stats,
	}
	k.usage.limit.Store(opts.MaxMemory)
	k.namespaces.Store(&namespaces{byName: map[string]*Namespace{}})
	return k
}

// Open recovers the keyspace in opts.Dir, or makes an empty one.
func Open(opts Options) (*Keyspace, error) {
	k := newKeyspace(opts)
	r := recovery{keyspace: k}
	if opts.Dir != nil {
		var err error
		k.room.spills = true
		k.journal, err = journal.Open(opts.Dir, journal.Options{Logger: k.logger, SnapshotAfter: opts.SnapshotAfter}, r.apply)
		if err != nil {
			return nil, err
		}
		if err := k.openArchive(opts); err != nil {
			return nil, errors.Join(journal.Advise(err), k.journal.Close())
		}
	}
	k.clock = newClock(opts.Clock, opts.Wall, r.stopped, r.lag)
	_, wall := k.clock.read()
	k.tokens.start(wall.UnixMicro())

	k.closing, k.beginClosing = context.WithCancel(context.Background())
	k.close = sync.OnceValue(k.shutDown)
	k.watchDisk(opts.Dir)
	if k.journal != nil {
		r.finish(opts.Resume)
		k.reserveTokens()
		k.evict(&k.usage, nil)
		k.every(tick, k.flush)
		k.every(tick, k.snapshotIfDue)
		if !opts.Unmoved {
			k.workers.Go(k.tendArchive)
		}
	}
	k.every(tick, k.sweep)
	return k, nil
}

// Namespace implements [backend.Backend].
func (k *Keyspace) Namespace(name string) backend.Namespace { return k.Space(name) }

// Space is Namespace with all that this back end can do.
func (k *Keyspace) Space(name string) *Namespace {
	if n := k.namespaces.Load().byName[name]; n != nil {
		return n
	}
	k.registry.Lock()
	defer k.registry.Unlock()
	old := k.namespaces.Load()
	if n := old.byName[name]; n != nil {
		return n
	}
	n := &Namespace{keyspace: k, name: name, seed: maphash.MakeSeed()}
	next := &namespaces{byName: maps.Clone(old.byName), all: append(slices.Clip(old.all), n)}
	next.byName[name] = n
	k.namespaces.Store(next)
	return n
}

func (k *Keyspace) spaces() []*Namespace { return k.namespaces.Load().all }

func (k *Keyspace) append(op *effects) backend.Position {
	return backend.Position(k.journal.Append(op.buf))
}

func (k *Keyspace) synced() backend.Position { return backend.Position(k.journal.Synced()) }

// Names implements [backend.Backend].
func (k *Keyspace) Names() (names []string) {
	for _, n := range k.spaces() {
		names = append(names, n.name)
	}
	return names
}

// Health implements [backend.Backend].
func (k *Keyspace) Health() error {
	switch {
	case k.closed.Load():
		return errClosed
	case k.journal == nil:
		return nil
	}
	return k.journal.Err()
}

// Lost implements [backend.Backend].
func (k *Keyspace) Lost() error { return nil }

// Stats implements [backend.Backend].
func (k *Keyspace) Stats() backend.Stats {
	figures := backend.Stats{
		Local: true, Keys: k.usage.keys.Load(),
		Memory: k.usage.total(), MaxMemory: k.usage.limit.Load(),
		Expired: k.expired.Load(), Evicted: k.evicted.Load(), Parked: k.parked.Load(),
		Durable: k.journal != nil, Relaxed: k.relaxed, Pools: k.pools(),
	}
	if k.journal != nil {
		figures.Archived, figures.Disk = k.archive.Len(), k.journal.Size()+k.archive.Size()
		figures.Keys += figures.Archived
	}
	return figures
}

// Close implements [backend.Backend]. It may be called more than once.
func (k *Keyspace) Close() error { return k.close() }

func (k *Keyspace) shutDown() error {
	k.closed.Store(true)
	k.beginClosing()
	k.workers.Wait()
	if k.journal == nil {
		return nil
	}
	k.snapshotting <- struct{}{}
	defer k.endSnapshot()
	k.mover.turn <- struct{}{}
	defer func() { <-k.mover.turn }()

	k.drain() // which also waits for the operations under way
	k.markTime()
	k.tokens.mu.Lock()
	k.setCeiling(k.tokens.last.Load())
	k.tokens.mu.Unlock()
	return errors.Join(k.archive.Close(), k.journal.Close())
}

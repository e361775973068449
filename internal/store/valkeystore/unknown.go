package valkeystore

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	reconcileGap = time.Minute

	// staleAttempt is how long after it entered an attempt that is not running may
	// be dropped. Until maxCommitAge its write can still be on the way.
	staleAttempt = 15 * maxCommitAge
)

// openRecords names the cells that this node last saw without a result, so that
// polling for due questions costs Valkey nothing.
type openRecords struct {
	mu    sync.Mutex
	names map[string]question

	missed  chan struct{} // holds a value once the index may lack a record
	walked  chan struct{} // closed after the first whole walk
	indexed atomic.Bool   // the index has taken all that a walk found
}

// A question says whom to ask about a record, if anyone, and from when.
type question struct {
	resolver string
	from     int64
}

func (o *openRecords) init() {
	o.names, o.missed, o.walked = map[string]question{}, make(chan struct{}, 1), make(chan struct{})
}

func isOpen(v backend.Value) bool { return v.Kind == backend.Record && replay.IsOpen(v.Data) }

// note takes in what a cell holds.
func (o *openRecords) note(name string, v backend.Value) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if isOpen(v) {
		r, _ := replay.Decode(v.Data, v.Expires) // whoever claims the key reports a fault in it
		o.names[name] = question{string(r.Resolver), r.AskFrom()}
	} else {
		delete(o.names, name)
	}
}

func (o *openRecords) list() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Collect(maps.Keys(o.names))
}

// UnknownOutcomes implements [backend.Backend].
func (s *Store) UnknownOutcomes(ctx context.Context) (int64, error) {
	complete, err := s.indexComplete(ctx)
	if err != nil {
		return 0, err
	}
	if !complete {
		select {
		case <-s.open.walked:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	return s.reconcile(ctx)
}

// due returns up to most names with a prefix whose question was due when last seen.
func (o *openRecords) due(prefix, resolver string, now int64, most int) (names []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for name, q := range o.names {
		if q.resolver == resolver && q.from <= now && strings.HasPrefix(name, prefix) && len(names) < most {
			names = append(names, name)
		}
	}
	return names
}

// DueQuestions implements [backend.Namespace]. A record that another node left
// is among them within reconcileGap.
func (n *namespace) DueQuestions(ctx context.Context, db int, resolver string, most int) (keys [][]byte, err error) {
	s, prefix := n.store, string(n.appendPrefix(nil, db))
	names := s.open.due(prefix, resolver, s.clock.millis(), most)
	for _, name := range names {
		keys = append(keys, []byte(name[len(prefix):]))
	}
	_, err = s.review(ctx, names) // which forgets those that other nodes have dealt with
	return keys, err
}

func (s *Store) keepReconciling() {
	for timing.Sleep(s.ctx, reconcileGap) { // the survey reports an outage
		_, _ = s.reconcile(s.ctx)
		_ = s.dropBuckets(s.ctx)
	}
}

// reconcile counts the unknown outcomes among the open records, and finishes
// the filing that a node left undone.
func (s *Store) reconcile(ctx context.Context) (unknown int64, err error) {
	stale := s.clock.read().micros - staleAttempt.Microseconds()
	open, err := s.openAttempts(ctx)
	if err != nil {
		return 0, err
	}
	names := s.open.list()
	for a := range open {
		names = append(names, a.name)
	}
	slices.Sort(names)
	reviews, err := s.review(ctx, slices.Compact(names))
	if err != nil {
		return 0, err
	}
	var undone filing
	for a, entered := range open {
		if r := reviews[a.name]; entered < stale && !r.runs(a.id) {
			undone.file(a.name, r.listing)
			undone.leave(a)
		}
	}
	_ = s.apply(ctx, undone) // a full Valkey must not hide the count
	for _, r := range reviews {
		if r.unknown {
			unknown++
		}
	}
	return unknown, nil
}

// A database is where a cell is.
type database struct {
	base string // of its namespace
	db   int
}

// split takes the name of a cell apart. The key is empty unless it is a user's.
func (s *Store) split(name string) (database, string) {
	space, rest, _ := strings.Cut(name[len(s.prefix)+1:], ":")
	number, key, _ := strings.Cut(rest, ":")
	db, err := strconv.Atoi(number)
	if err != nil || ":"+space+":" == systemBase {
		return database{}, ""
	}
	return database{name[:len(name)-len(rest)], db}, key
}

// review reads some cells, and returns what it found by their names.
func (s *Store) review(ctx context.Context, names []string) (map[string]*recordReview, error) {
	reviews := make(map[string]*recordReview, len(names))
	for chunk := range slices.Chunk(names, scanChunk) {
		tasks := map[database][]backend.Task{}
		for _, name := range chunk {
			at, key := s.split(name)
			op := &recordReview{known: &s.open, name: name, key: []byte(key)}
			reviews[name] = op
			tasks[at] = append(tasks[at], backend.Task{Keys: [][]byte{op.key}, Op: op})
		}
		for at, some := range tasks {
			(&namespace{store: s, base: at.base}).UpdateEach(ctx, at.db, some)
			for _, task := range some {
				if task.Err != nil {
					return nil, task.Err
				}
			}
		}
	}
	return reviews, nil
}

// A recordReview finds out whether a cell holds an unknown outcome. It upgrades
// a record without details, which nobody else may read before it expires.
type recordReview struct {
	known *openRecords
	name  string
	key   []byte

	listing
	unknown bool
}

func (op *recordReview) Run(t backend.Tx) error {
	v := t.Get(op.key)
	op.known.note(op.name, v)
	op.listing = listingOf(state{time: t.(*tx).cell(op.key).time, value: v})
	if op.unknown = false; !isOpen(v) {
		return nil
	}
	r, _ := replay.Decode(v.Data, v.Expires) // whoever claims the key reports a fault in it
	from, held := r.UnknownFrom()
	op.unknown = held && from <= t.Now()
	if r, upgraded := replay.Upgrade(r); upgraded {
		t.Put(op.key, backend.Value{Kind: backend.Record, Expires: r.Expires, Data: r.Append(t.Scratch())}, backend.Synced)
	}
	return nil
}

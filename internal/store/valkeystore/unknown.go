package valkeystore

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Between two walks a node rests for walkRest times as long as the last took, and
// at least for minWalkGap. Unless somebody wants what it finds, it waits idleWalkGap more.
const (
	walkRest    = 50
	minWalkGap  = time.Minute
	idleWalkGap = time.Hour
	walkRetry   = 5 * time.Second
)

// openRecords names the cells that may hold an unknown outcome. An index in Valkey
// would cost every request a write, so a node notes the records that it writes
// itself, and finds those of other nodes by a walk in the background.
type openRecords struct {
	mu    sync.Mutex
	names map[string]question

	wanted chan struct{} // holds a value once the count or a question was asked for
	walked chan struct{} // closed after the first whole walk
}

// A question says whom to ask about a record, if anyone, and from when.
type question struct {
	resolver string
	from     int64
}

func (o *openRecords) init() {
	o.names, o.wanted, o.walked = map[string]question{}, make(chan struct{}, 1), make(chan struct{})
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

// UnknownOutcomes implements [backend.Backend]. One that another node left
// counts from this node's next walk on.
func (s *Store) UnknownOutcomes(ctx context.Context) (int64, error) {
	signal(s.open.wanted)
	select {
	case <-s.open.walked:
		return s.review(ctx, s.open.list())
	case <-ctx.Done():
		return 0, ctx.Err()
	}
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
// is among them from this node's next walk on.
func (n *namespace) DueQuestions(ctx context.Context, db int, resolver string, most int) (keys [][]byte, err error) {
	s, prefix := n.store, string(n.appendPrefix(nil, db))
	signal(s.open.wanted)
	names := s.open.due(prefix, resolver, s.clock.millis(), most)
	for _, name := range names {
		keys = append(keys, []byte(name[len(prefix):]))
	}
	_, err = s.review(ctx, names) // which forgets those that other nodes have dealt with
	return keys, err
}

func (s *Store) keepWalking() {
	first := sync.OnceFunc(func() { close(s.open.walked) })
	for {
		start := time.Now()
		if err := s.walk(s.ctx); err != nil {
			if !timing.Sleep(s.ctx, walkRetry) {
				return
			}
			s.logger.Warn("looking for unknown outcomes again", "error", err)
			continue
		}
		first()
		if !timing.Sleep(s.ctx, max(minWalkGap, walkRest*time.Since(start))) {
			return
		}
		select {
		case <-s.open.wanted:
		case <-time.After(idleWalkGap):
		case <-s.ctx.Done():
			return
		}
	}
}

// walk reviews the open records of every namespace, and then those noted before.
func (s *Store) walk(ctx context.Context) error {
	for _, srv := range s.topology.primaries() {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			var names []string
			var err error
			if names, cursor, err = s.findOpen(ctx, srv, cursor); err != nil {
				return err
			}
			if _, err := s.review(ctx, names); err != nil {
				return err
			}
		}
	}
	_, err := s.review(ctx, s.open.list())
	return err
}

// findOpen returns the open records on one page of a primary's keys. It reads
// only the start of each cell, since a result may have megabytes.
func (s *Store) findOpen(ctx context.Context, srv *server, cursor uint64) (names []string, next uint64, err error) {
	const enough = headerSize + 64 // for the fields of a state and a byte of its data
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	client, err := srv.connect()
	if err != nil {
		return nil, 0, err
	}
	page, err := srv.do(ctx, "SCAN", strconv.FormatUint(cursor, 10), "MATCH", s.prefix+":*", "COUNT", strconv.Itoa(scanCount)).AsScanEntry()
	if err != nil {
		return nil, 0, err
	}
	cells := slices.DeleteFunc(page.Elements, func(name string) bool {
		_, key := s.split(name)
		return key == ""
	})
	reads := make(valkey.Commands, len(cells))
	for i, name := range cells {
		reads[i] = client.B().Arbitrary("GETRANGE", name, "0", strconv.Itoa(enough)).Build()
	}
	for i, read := range client.DoMulti(ctx, reads...) {
		if err := read.NonValkeyError(); err != nil {
			return nil, 0, err
		}
		start, _ := read.ToString() // empty if the cell has moved to another primary
		if st, err := decode(start); err == nil && isOpen(st.value) {
			names = append(names, cells[i])
		}
	}
	return names, page.Cursor, nil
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

// review reads some cells, and counts the unknown outcomes among them.
func (s *Store) review(ctx context.Context, names []string) (count int64, err error) {
	for chunk := range slices.Chunk(names, scanChunk) {
		tasks := map[database][]backend.Task{}
		for _, name := range chunk {
			at, key := s.split(name)
			op := &recordReview{open: &s.open, name: name, key: []byte(key)}
			tasks[at] = append(tasks[at], backend.Task{Keys: [][]byte{op.key}, Op: op})
		}
		for at, some := range tasks {
			(&namespace{store: s, base: at.base}).UpdateEach(ctx, at.db, some)
			for _, task := range some {
				if task.Err != nil {
					return 0, task.Err
				}
				if task.Op.(*recordReview).unknown {
					count++
				}
			}
		}
	}
	return count, nil
}

// A recordReview finds out whether a cell holds an unknown outcome. It upgrades
// a record without details, which nobody else may read before it expires.
type recordReview struct {
	open    *openRecords
	name    string
	key     []byte
	unknown bool
}

func (op *recordReview) Run(tx backend.Tx) error {
	v := tx.Get(op.key)
	op.open.note(op.name, v)
	if op.unknown = false; !isOpen(v) {
		return nil
	}
	r, _ := replay.Decode(v.Data, v.Expires) // whoever claims the key reports a fault in it
	from, held := r.UnknownFrom()
	op.unknown = held && from <= tx.Now()
	if r, upgraded := replay.Upgrade(r); upgraded {
		tx.Put(op.key, backend.Value{Kind: backend.Record, Expires: r.Expires, Data: r.Append(tx.Scratch())}, backend.Synced)
	}
	return nil
}

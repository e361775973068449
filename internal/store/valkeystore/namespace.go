package valkeystore

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/doubt"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A namespace meets [backend.Remote]. The name of a cell is the store's prefix,
// the namespace, the database or "tag", and the key, whose hash tag still counts.
type namespace struct {
	store *Store
	base  string
}

var _ backend.Remote = (*namespace)(nil)

// Namespace implements [backend.Backend].
func (s *Store) Namespace(name string) backend.Namespace {
	return &namespace{store: s, base: s.prefix + ":" + url.QueryEscape(name) + ":"}
}

const systemBase = ":%24system:"

// appendPrefix appends what the names of the keys of db start with.
func (n *namespace) appendPrefix(buf []byte, db int) []byte {
	buf = append(strconv.AppendInt(append(buf, n.base...), int64(db), 10), ':')
	if db == 0 && n.base[len(n.store.prefix):] == systemBase {
		buf = append(buf, "{catalog}"...) // an entry and the list of changes are written as one
	}
	return buf
}

// A call is what one goroutine waits for.
type call struct {
	space *namespace
	db    int
	jobs  []job
	done  chan struct{}

	// The scheduler holds mu while it touches a job's task, which is the caller's
	// memory and is reused once the caller has left.
	mu   sync.Mutex
	left bool

	deadline int64 // on [clock.elapsed]
	only     [1]backend.Task

	// The scheduler's own.
	pending int    // jobs
	wrote   bool   // the store may have taken a write of one
	dispel  func() // ends the doubt of a caller that has left
}

// A job is one operation of a call.
type job struct {
	call  *call
	task  *backend.Task
	cells []*cell
	stamp core.Token // with which it invalidates tags

	// Of its latest run.
	err      error
	panic    any
	parks    []park
	notes    []stats.Event
	undo     []func()
	waiter   *waiter
	spending spending
}

var calls = sync.Pool{New: func() any { return &call{done: make(chan struct{}, 1)} }}

// Update implements [backend.Namespace]. It returns once the outcome is as
// durable as it will be, so its receipt has no position.
func (n *namespace) Update(ctx context.Context, db int, keys [][]byte, op backend.Op) (backend.Receipt, error) {
	c := calls.Get().(*call)
	c.only[0] = backend.Task{Keys: keys, Op: op}
	if err := n.submit(ctx, c, db, c.only[:]); err != nil {
		return backend.Receipt{}, err
	}
	defer c.recycle()
	if w := c.jobs[0].waiter; w != nil {
		return backend.Receipt{Parked: w}, nil
	}
	return backend.Receipt{}, c.jobs[0].err
}

// UpdateEach implements [backend.Remote].
func (n *namespace) UpdateEach(ctx context.Context, db int, tasks []backend.Task) {
	if len(tasks) == 0 {
		return
	}
	c := calls.Get().(*call)
	if err := n.submit(ctx, c, db, tasks); err != nil {
		for i := range tasks {
			tasks[i].Err = err
		}
		return
	}
	for i := range tasks {
		tasks[i].Err = c.jobs[i].err
	}
	c.recycle()
}

// submit returns nil when every task has its outcome. After an error the
// scheduler may still hold c.
func (n *namespace) submit(ctx context.Context, c *call, db int, tasks []backend.Task) error {
	s := n.store
	c.space, c.db, c.pending, c.wrote = n, db, len(tasks), false
	allowed := s.timeout
	if deadline, ok := ctx.Deadline(); ok {
		allowed = min(allowed, time.Until(deadline))
	}
	c.deadline = s.clock.elapsed() + allowed.Microseconds()
	if cap(c.jobs) < len(tasks) {
		c.jobs = make([]job, len(tasks))
	}
	c.jobs = c.jobs[:len(tasks)]
	for i := range tasks {
		c.jobs[i].call, c.jobs[i].task = c, &tasks[i]
	}
	s.scheduler.post(c)

	if err := c.wait(ctx); err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.left = true
		dispel, err := doubt.Until(err)
		s.scheduler.post(departure{c, dispel})
		return err
	}
	for i := range c.jobs {
		if cause := c.jobs[i].panic; cause != nil {
			panic(cause)
		}
	}
	return nil
}

func (c *call) wait(ctx context.Context) error {
	select {
	case <-c.done:
		return nil
	case <-c.space.store.ctx.Done():
		return errClosed
	case <-ctx.Done():
	}
	if errors.Is(context.Cause(ctx), backend.ErrInterrupted) {
		return c.wait(context.WithoutCancel(ctx))
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", core.ErrUnavailable, ctx.Err())
	}
	return ctx.Err()
}

// acquit tells a caller that has left if the call has ended without a write.
func (c *call) acquit() {
	if c.dispel != nil && c.pending == 0 && !c.wrote {
		c.dispel()
	}
}

func (c *call) recycle() {
	for i := range c.jobs {
		cells := c.jobs[i].cells
		clear(cells)
		c.jobs[i] = job{cells: cells[:0], notes: c.jobs[i].notes[:0]}
	}
	c.only[0] = backend.Task{}
	calls.Put(c)
}

// Sync implements [backend.Namespace].
func (*namespace) Sync(context.Context, backend.Position) error { return nil }

package valkeystore

import (
	"crypto/rand"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/doubt"
)

// Bounds of the node's copy of cells.
const (
	copyBudget   = 64 << 20
	maxCopySize  = 64 << 10
	cellOverhead = 256
)

// The scheduler runs every operation of a node, on one goroutine that never
// waits for the store. Other goroutines post events to it, and touch no field
// below the inbox.
type scheduler struct {
	store  *Store
	holder string // names this node in holds

	mu     sync.Mutex
	inbox  []event
	posted chan struct{}

	cells     map[string]*cell
	copied    int      // bytes, against copyBudget
	ready     []*batch // gathering, and perhaps free to start
	spare     []*batch
	time      reading // taken for each event
	roaming   roaming
	lanes     map[route]*lane
	large     largeCells
	tx        tx
	name      []byte // a buffer
	firstID   uint64
	lastID    uint64
	lastToken core.Token
}

// An event is something for the scheduler's goroutine to do.
type event interface{ handle(*scheduler) }

type eventFunc func(*scheduler)

func (f eventFunc) handle(s *scheduler) { f(s) }

func (s *scheduler) init(store *Store) {
	var seed [12]byte
	rand.Read(seed[:])
	s.store, s.tx.scheduler = store, s
	// Write IDs count up from a random start, so that no two nodes, and no two
	// lives of a key, use the same.
	s.lastID, s.holder = binary.BigEndian.Uint64(seed[:]), string(seed[8:])
	s.firstID = s.lastID
	s.posted, s.cells, s.lanes = make(chan struct{}, 1), map[string]*cell{}, map[route]*lane{}
}

func (s *scheduler) post(e event) {
	if s.store.ctx.Err() != nil {
		return
	}
	s.mu.Lock()
	s.inbox = append(s.inbox, e)
	s.mu.Unlock()
	signal(s.posted)
}

func (s *scheduler) loop() {
	var events []event
	for {
		select {
		case <-s.posted:
		case <-s.store.ctx.Done():
			return
		}
		s.mu.Lock()
		events, s.inbox = s.inbox, events[:0]
		s.mu.Unlock()
		for _, e := range events {
			s.time = s.store.clock.read()
			e.handle(s)
		}
		clear(events)
		s.startReady()
		s.dispatch()
	}
}

func (c *call) handle(s *scheduler) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.left {
		c.pending = 0
		return
	}
	s.name = c.space.appendPrefix(s.name[:0], c.db)
	prefix := len(s.name)
	for i := range c.jobs {
		j := &c.jobs[i]
		for _, key := range j.task.Keys {
			s.name = append(s.name[:prefix], key...)
			j.cells = append(j.cells, s.cell(s.name))
		}
		s.enlist(j)
	}
}

// cell returns the cell of that name, which the caller must use or tidy.
func (s *scheduler) cell(name []byte) *cell {
	c := s.cells[string(name)]
	if c == nil {
		c = &cell{name: string(name)}
		c.slot = s.store.topology.slotOf(c.name)
		s.cells[c.name] = c
	}
	return c
}

// enlist puts j in one batch with every job that waits for any of its cells.
// Since later jobs join that batch too, none can overtake j.
func (s *scheduler) enlist(j *job) {
	var b *batch
	for _, c := range j.cells {
		b = merge(b, c.next)
	}
	if b == nil {
		b = s.newBatch()
	}
	for _, c := range j.cells {
		if c.next == nil {
			c.next, b.cells = b, append(b.cells, c)
			if c.owner != nil {
				b.blockers++
			}
		}
	}
	b.jobs = append(b.jobs, j)
	s.offer(b)
}

// merge returns one gathering batch with the jobs of both, leaving the other empty.
func merge(a, b *batch) *batch {
	if a == nil || b != nil && len(b.cells) > len(a.cells) {
		a, b = b, a
	}
	if b == nil || a == b {
		return a
	}
	for _, c := range b.cells {
		c.next = a
	}
	a.cells, a.jobs, a.blockers = append(a.cells, b.cells...), append(a.jobs, b.jobs...), a.blockers+b.blockers
	b.cells, b.jobs = nil, nil
	return a
}

func (s *scheduler) newBatch() *batch {
	if last := len(s.spare) - 1; last >= 0 {
		b := s.spare[last]
		s.spare = s.spare[:last]
		return b
	}
	return new(batch)
}

func (s *scheduler) offer(b *batch) {
	if b.blockers == 0 && !b.offered {
		b.offered, s.ready = true, append(s.ready, b)
	}
}

func (s *scheduler) startReady() {
	for i := 0; i < len(s.ready); i++ { // a batch that ends at once may add more
		b := s.ready[i]
		if b.offered = false; b.blockers > 0 || len(b.jobs) == 0 {
			continue
		}
		for _, c := range b.cells {
			c.owner, c.next, b.queues = b, nil, b.queues || c.contested
		}
		s.begin(b, b.jobs)
		s.advance(b)
	}
	clear(s.ready)
	s.ready = s.ready[:0]
}

// begin readies b for a run that includes jobs.
func (s *scheduler) begin(b *batch, jobs []*job) {
	for _, j := range jobs {
		for _, c := range j.cells {
			c.jobs, c.fresh = c.jobs+1, false
		}
	}
	for _, tag := range b.tags {
		tag.fresh = false
	}
	b.now, b.stale = max(b.now, s.time.millis), true
}

// absorb gives b, which must run again anyway, the jobs that have since gathered
// for its cells and no others. A turn on a hot key then serves all who wait.
// They need the cells to be checked once more, which without a hold could find a
// change, and more jobs, every time.
func (s *scheduler) absorb(b *batch) {
	if len(b.cells) == 0 || len(b.jobs) == 0 || !b.cells[0].held || !b.inOneSlot() {
		return
	}
	next := b.cells[0].next
	if next == nil || slices.ContainsFunc(next.cells, func(c *cell) bool { return c.owner != b }) {
		return
	}
	for _, c := range next.cells {
		c.next = nil
	}
	b.jobs = append(b.jobs, next.jobs...)
	s.begin(b, next.jobs)
	next.cells, next.jobs = nil, nil
}

// finish ends a batch. With a nil error, its latest run is the outcome.
func (s *scheduler) finish(b *batch, err error) {
	for _, c := range b.cells {
		if c.dirty() || c.stirred {
			c.wake()
		}
		if err == nil && len(c.attempts) > 0 {
			s.store.filer.note(c)
		}
	}
	for _, j := range b.jobs {
		if err != nil {
			if j.err = err; j.call.wrote {
				j.err = doubt.Mark(err)
			}
		} else if len(j.parks) > 0 {
			j.park(b.now)
		} else if s.store.stats != nil {
			for _, e := range j.notes {
				s.store.stats.Add(e)
			}
		}
		j.finish()
	}
	for _, c := range b.cells {
		s.track(c)
		c.owner, c.use = nil, use{}
		if c.next != nil {
			c.next.blockers--
			s.offer(c.next)
		}
		s.tidy(c)
	}
	for name, tag := range b.tags {
		c := s.cell([]byte(name))
		c.content = tag.content
		s.tidy(c)
	}
	const keptBatches, keptSize = 4096, 16
	if len(s.spare) < keptBatches && cap(b.jobs)+cap(b.cells) <= keptSize {
		clear(b.jobs)
		clear(b.cells)
		clear(b.items[:cap(b.items)])
		clear(b.requests[:cap(b.requests)])
		*b = batch{jobs: b.jobs[:0], cells: b.cells[:0], requests: b.requests[:0], items: b.items[:0]}
		s.spare = append(s.spare, b)
	}
}

// finish hands the job back to its caller, who may reuse it at once.
func (j *job) finish() {
	j.spending.keep()
	c := j.call
	if c.pending--; c.pending == 0 {
		c.acquit()
		signal(c.done)
	}
}

func (c *cell) idle() bool { return c.owner == nil && c.next == nil && len(c.waiters) == 0 }

// tidy keeps a cell that is no longer in use if it is worth a copy, and makes
// room by dropping others at random.
func (s *scheduler) tidy(c *cell) {
	if !c.idle() || c.dropped {
		return
	}
	if c.content == "" || len(c.content) > maxCopySize {
		s.forget(c)
		return
	}
	size := len(c.name) + len(c.content) + cellOverhead
	s.copied, c.size = s.copied+size-c.size, size
	if s.copied <= copyBudget {
		return
	}
	for _, other := range s.cells {
		if other.idle() {
			s.forget(other)
		}
		if s.copied <= copyBudget-copyBudget/256 {
			return
		}
	}
}

func (s *scheduler) forget(c *cell) {
	s.copied, c.dropped = s.copied-c.size, true
	delete(s.cells, c.name)
}

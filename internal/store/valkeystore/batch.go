package valkeystore

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A batch is operations that share cells. They run in order on one draft, which
// is committed whole or thrown away, so contention grows with the number of
// nodes and not of requests.
//
// A batch goes through steps, each one round trip. [scheduler.advance] chooses
// the next. The usual batch has one: its guess was right.
type batch struct {
	jobs  []*job
	cells []*cell          // that the jobs declare; no other batch uses them meanwhile
	tags  map[string]*cell // that the jobs came across; private copies

	// While it gathers.
	blockers int // cells that another batch still owns
	offered  bool

	now    int64 // when it last asked the store, so that no state is older than the time
	ran    int64 // the microseconds of its latest run
	stale  bool  // that run was on a state that proved wrong
	steps  int
	losses int  // commits that another node got ahead of
	sent   bool // the store may have taken one of its writes, if only a tag's
	queues bool // it expects to lose, so it waits for a hold before it runs
	yield  bool // it must let go of its holds, which another node may be waiting for

	requests []request // of this step
	items    []item    // of the requests
	pending  int
}

// advance takes the next step of b, or finishes it.
func (s *scheduler) advance(b *batch) {
	s.dropOverdue(b)
	b.requests = b.requests[:0]
	if b.stale {
		s.absorb(b)
	}
	if b.queues && len(b.jobs) > 0 && b.inOneSlot() {
		b.ask(b.cells, flagHold, func(*cell) bool { return true })
		s.send(b)
		return
	}
	if b.stale || b.writes() {
		s.run(b)
	}
	switch slots := b.slotsWritten(); {
	case b.yield:
		b.ask(b.cells, 0, func(c *cell) bool { return c.held })
	case s.doubts(b):
		b.requests = append(b.requests, request{batch: b, cells: b.cells, bare: true})
	case b.mustRead(slots):
		b.ask(b.cells, 0, func(c *cell) bool { return !c.fresh })
		b.askTags(0, func(c *cell) bool { return !c.fresh })
	case b.askTags(flagWrite, (*cell).dirty):
		// A tag's stamp and life only grow, so it can be written first and alone.
		// The next run then finds nothing to change in it.
	case slots == 0:
		b.ask(b.cells, 0, func(c *cell) bool { return c.held || c.awaited && !c.watched })
	case slots == 1 || b.pin():
		b.commit()
	}
	if len(b.requests) == 0 {
		s.finish(b, nil)
		return
	}
	s.send(b)
}

// dropOverdue fails the jobs whose time is up. Nothing of theirs was written.
func (s *scheduler) dropOverdue(b *batch) {
	b.jobs = slices.DeleteFunc(b.jobs, func(j *job) bool {
		if s.time.elapsed < j.call.deadline || !b.stale && !b.writes() {
			return false
		}
		j.err, b.stale = errTimeout, true
		j.finish()
		return true
	})
}

func (b *batch) writes() bool {
	for _, tag := range b.tags {
		if tag.dirty() {
			return true
		}
	}
	return slices.ContainsFunc(b.cells, (*cell).dirty)
}

func (b *batch) inOneSlot() bool {
	return !slices.ContainsFunc(b.cells, func(c *cell) bool { return c.slot != b.cells[0].slot })
}

// slotsWritten returns 0, 1, or 2 for any more.
func (b *batch) slotsWritten() int {
	var first *cell
	for _, c := range b.cells {
		switch {
		case !c.dirty():
		case first == nil:
			first = c
		case c.slot != first.slot:
			return 2
		}
	}
	if first == nil {
		return 0
	}
	return 1
}

// mustRead reports whether the run rests on a guess that its commit would not check.
func (b *batch) mustRead(slots int) bool {
	if len(b.jobs) == 0 {
		return false
	}
	tagsWritten := false
	for _, tag := range b.tags {
		if !tag.fresh {
			return true
		}
		tagsWritten = tagsWritten || tag.dirty()
	}
	if slots > 1 && !tagsWritten {
		return false // pinning reads them all
	}
	written := slices.IndexFunc(b.cells, (*cell).dirty)
	return slices.ContainsFunc(b.cells, func(c *cell) bool {
		return !c.fresh && (slots == 0 || tagsWritten || c.slot != b.cells[written].slot)
	})
}

// pin reports whether the batch holds all its cells, and otherwise asks for them.
//
// No script can write to two hash slots. So the batch first keeps other nodes off
// every cell, and then no part of its commit can lose a race. It starts with the
// busiest cell, where nodes that would block each other meet while holding nothing.
func (b *batch) pin() bool {
	lead := slices.MaxFunc(b.cells, func(x, y *cell) int { return cmp.Or(cmp.Compare(x.jobs, y.jobs), cmp.Compare(x.name, y.name)) })
	if !lead.held {
		return !b.ask(b.cells, flagPin, func(c *cell) bool { return c.slot == lead.slot })
	}
	return !b.ask(b.cells, flagPin, func(c *cell) bool { return !c.held })
}

// commit asks for the draft to be written. After a loss it asks for a turn too:
// should it lose again, the cells are held until its next try.
func (b *batch) commit() {
	b.ask(b.cells, 0, func(*cell) bool { return true })
	b.requests = slices.DeleteFunc(b.requests, func(r request) bool {
		return !slices.ContainsFunc(r.cells, func(c *cell) bool { return c.dirty() || c.held || c.awaited })
	})
	for i := range b.requests {
		if r := &b.requests[i]; slices.ContainsFunc(r.cells, (*cell).dirty) {
			if r.flags, r.final = flagWrite, true; b.losses > 0 {
				r.flags |= flagHold
			}
		}
	}
}

// ask adds a request for each slot of the chosen cells, and reports whether there is any.
func (b *batch) ask(cells []*cell, flags byte, choose func(*cell) bool) bool {
	if slices.ContainsFunc(cells, func(c *cell) bool { return !choose(c) }) {
		cells = slices.DeleteFunc(slices.Clone(cells), func(c *cell) bool { return !choose(c) })
	}
	slices.SortFunc(cells, func(x, y *cell) int { return cmp.Compare(x.slot, y.slot) })
	for start, i := 0, 1; i <= len(cells); i++ {
		if i == len(cells) || cells[i].slot != cells[start].slot {
			b.requests = append(b.requests, request{batch: b, cells: cells[start:i], flags: flags})
			start = i
		}
	}
	return len(cells) > 0
}

func (b *batch) askTags(flags byte, choose func(*cell) bool) (asked bool) {
	for _, tag := range b.tags {
		if choose(tag) {
			b.requests, asked = append(b.requests, request{batch: b, cells: []*cell{tag}, flags: flags, alone: flags != 0}), true
		}
	}
	return asked
}

// conclude takes the answers to a step.
func (s *scheduler) conclude(b *batch) {
	var err error
	var written, lost, blocked, landed bool
	for i := range b.requests {
		r := &b.requests[i]
		s.learn(r)
		err = cmp.Or(err, r.err)
		if r.mayHaveWritten() {
			b.sent, landed = true, landed || r.final
			if _, refused := errors.AsType[*valkey.ValkeyError](r.err); r.final && !refused {
				for _, j := range b.jobs {
					j.call.wrote = true
				}
			}
		}
		blocked = blocked || r.refusal == refusedBlocked
		written, lost = written || r.final && r.agreed(), lost || r.final && !r.agreed()
	}
	if written && lost || b.sent && errors.Is(err, core.ErrNotSent) || landed && errors.Is(err, errFull) {
		err = errPartial // the error of one slot may say that nothing was written
	} else if written {
		err = nil // a hold that it failed to release expires
	}
	if err != nil || written {
		s.finish(b, err)
		return
	}
	if lost {
		b.losses++
	}
	b.steps, b.queues = b.steps+1, blocked
	yielded := b.yield
	b.yield = blocked && slices.ContainsFunc(b.cells, func(c *cell) bool { return c.held })
	if b.yield || !blocked && !yielded {
		s.advance(b)
		return
	}
	pause := 100*time.Microsecond + rand.N(time.Duration(min(b.steps, 16))*250*time.Microsecond)
	time.AfterFunc(pause, func() { s.post(eventFunc(func(s *scheduler) { s.advance(b) })) })
}

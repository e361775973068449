package valkeystore

import (
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// The flags of a cell in a request, as commit.lua has them.
const (
	flagLast  = 1 << iota // of its group
	flagWrite             // if the whole group is as expected
	flagWatch             // announce its next write
	flagHold              // unless it is written, keep other nodes off it for a moment
	flagPin               // the same, for long enough to commit to several slots
	flagKeep              // the write changes neither its size nor when it ends
)

// Why the script did not write a group, other than a cell that had changed.
const (
	refusedBlocked = 1 + iota // another node holds a cell
	refusedLate
	refusedFull
)

const (
	// maxCommitAge is how long after its run a draft may still be written.
	maxCommitAge = 2 * time.Second

	// linger is how long a cell outlives its content. It is more than
	// maxCommitAge, so a draft that took a key for missing, and chose its token
	// before another node took and released a lease there, still loses.
	linger = 3 * time.Second
)

// A request is a group of cells in one slot, which the script treats as a whole.
type request struct {
	batch *batch
	cells []*cell
	flags byte
	alone bool // it writes a tag, which other requests may name too
	final bool // it carries the outcome of the batch
	bare  bool // it only reads, without the script

	entering []attempt // for the index

	items   []item
	slot    uint16
	durable bool
	latest  int64 // the store's milliseconds after which it must not be written

	err     error
	refusal int64
}

// An item is one cell of a request.
type item struct {
	name          string
	expected      string // starts with the write ID
	flags         byte
	content, life string // to write

	changed bool
	found   string // if changed
}

// send encodes the requests of b's step, and queues them for their primaries.
func (s *scheduler) send(b *batch) {
	b.pending, b.items = len(b.requests), b.items[:0]
	latest := b.ran + maxCommitAge.Microseconds()
	for _, j := range b.jobs { // a caller that has given up is charged nothing
		latest = min(latest, j.call.deadline+s.time.micros-s.time.elapsed)
	}
	for i := range b.requests {
		r := &b.requests[i]
		r.slot, r.latest = r.cells[0].slot, latest/1000
		b.items = append(b.items, make([]item, len(r.cells))...)
		r.items = b.items[len(b.items)-len(r.cells):]
		for i, c := range r.cells {
			it := &r.items[i]
			it.name, it.expected, it.flags = c.name, c.expected(), r.flags&^flagWrite
			if c.awaited {
				it.flags |= flagWatch
			}
			if r.flags&flagWrite != 0 && c.dirty() {
				it.flags, r.durable = it.flags|flagWrite, r.durable || c.durable
				r.enlistRecord(c)
				if it.content, it.life = s.encode(c); len(it.content) == len(c.content) && c.end() == c.oldEnd {
					it.flags |= flagKeep
				}
				s.large.note(it.name, it.content)
			}
		}
		r.items[len(r.items)-1].flags |= flagLast
		s.queue(r)
	}
	if b.steps > 0 {
		b.now = max(b.now, s.time.millis)
	}
}

// encode returns the draft of c under a new write ID, and for how long to keep it.
func (s *scheduler) encode(c *cell) (content, life string) {
	if s.lastID++; s.lastID == 0 {
		s.lastID++
	}
	var marks byte
	if c.awaited {
		marks = markWatched
	}
	buf := c.append(s.tx.scratch[:0], s.lastID, marks)
	size := len(buf)
	if end := c.end(); end != 0 {
		extra := linger
		if s.store.clock.fake != nil {
			extra = time.Hour // it may stand still while Valkey's runs
		}
		buf = strconv.AppendInt(buf, min(end-c.time, 1<<53)+extra.Milliseconds(), 10)
	}
	both := string(buf)
	return both[:size], both[size:]
}

// foreign reports whether another node wrote content.
func (s *scheduler) foreign(content string) bool {
	return len(content) > headerSize && binary.BigEndian.Uint64([]byte(content[:idSize]))-s.firstID > s.lastID-s.firstID
}

// agreed reports whether the store was as expected, and so took any writes.
func (r *request) agreed() bool {
	return r.err == nil && r.refusal == 0 && !slices.ContainsFunc(r.items, func(it item) bool { return it.changed })
}

// mayHaveWritten reports whether the store took the writes, or has not said.
func (r *request) mayHaveWritten() bool {
	inDoubt := r.err != nil && !errors.Is(r.err, core.ErrNotSent) && !errors.Is(r.err, errFull)
	return r.flags&flagWrite != 0 && (inDoubt || r.agreed())
}

// learn brings the cells up to date with the answer.
func (s *scheduler) learn(r *request) {
	if r.refusal == refusedFull {
		r.err = errFull
	}
	if r.err != nil {
		return // the next use finds out what became of the cells
	}
	agreed := r.agreed()
	written := agreed && r.flags&flagWrite != 0
	for i, c := range r.cells {
		it := &r.items[i]
		switch {
		case it.changed:
			c.content, c.foreign, r.batch.stale = it.found, s.foreign(it.found), true
			s.large.note(it.name, it.found)
		case written && it.flags&flagWrite != 0:
			c.content = it.content
		}
		if !c.asked { // only a key that stays busy is worth the extra trip of a hold
			c.contested = it.changed && c.jobs > 1 && (c.dirty() || c.contested)
		}
		c.asked, c.fresh = true, true
		c.watched = c.watched && !it.changed || it.flags&flagWatch != 0
		c.held = r.flags&(flagHold|flagPin) != 0 && !written && r.refusal != refusedBlocked
	}
}

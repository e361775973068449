package valkeystore

import (
	"bytes"
	"cmp"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/rules/fill"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// stampGrace is how long a fill may take and still be judged by its tags.
const stampGrace = time.Hour

const bufferSize = 64 << 10

// A tx is the [backend.Tx] of the job that the scheduler is running. It reads
// and writes the drafts of the job's batch.
type tx struct {
	scheduler *scheduler
	batch     *batch
	job       *job
	now       int64
	minted    core.Token
	err       error // of a cell that it could not read

	scratch []byte
	values  []byte // holds the data of the batch's drafts
}

var _ backend.Tentative = (*tx)(nil)

// run makes a new draft of b from what is known of its cells.
func (s *scheduler) run(b *batch) {
	t := &s.tx
	if t.scratch == nil {
		t.scratch, t.values = make([]byte, 0, bufferSize), make([]byte, 0, bufferSize)
	}
	t.batch, t.values = b, t.values[:0]
	b.ran, b.stale = s.time.micros, false
	for _, c := range b.cells {
		c.beginRun()
	}
	for _, tag := range b.tags {
		tag.beginRun()
	}
	for _, j := range b.jobs {
		t.run(j)
	}
}

func (t *tx) run(j *job) {
	j.call.mu.Lock()
	defer j.call.mu.Unlock()
	j.parks, j.panic, j.notes = nil, nil, j.notes[:0]
	if j.call.left {
		return
	}
	for i := len(j.undo) - 1; i >= 0; i-- {
		j.undo[i]()
	}
	j.undo = nil
	j.spending.discard()

	t.job, t.now, t.minted, t.err = j, t.batch.now, 0, nil
	for _, c := range j.cells {
		t.now, t.err = max(t.now, c.time), cmp.Or(t.err, c.err)
	}
	if j.err = t.err; j.err != nil {
		return
	}
	defer func() {
		if cause := recover(); cause != nil { // it is the caller's, and must not stop the scheduler
			j.panic = fmt.Sprintf("%v\n%s", cause, debug.Stack())
		}
	}()
	j.err = j.task.Op.Run(t)
	j.err = cmp.Or(t.err, j.err)
}

func (t *tx) cell(key []byte) *cell {
	const fewKeys = 8
	s, call := t.scheduler, t.job.call
	if keys := t.job.task.Keys; len(keys) <= fewKeys {
		for i := range keys {
			if bytes.Equal(keys[i], key) {
				return t.job.cells[i]
			}
		}
	} else {
		s.name = append(call.space.appendPrefix(s.name[:0], call.db), key...)
		if c := s.cells[string(s.name)]; c != nil && c.owner == t.batch {
			return c
		}
	}
	panic("valkeystore: an operation used a key that it did not declare")
}

func (t *tx) write(c *cell, d backend.Durability) {
	c.time, c.token = t.now, max(c.token, t.minted)
	c.writes++
	c.durable = c.durable || d == backend.Synced
}

func (t *tx) Confirm(key []byte)           { t.write(t.cell(key), backend.Synced) }
func (t *tx) Now() int64                   { return t.now }
func (t *tx) Wall() int64                  { return t.now }
func (t *tx) Scratch() []byte              { return t.scratch }
func (t *tx) OnDiscard(undo func())        { t.job.undo = append(t.job.undo, undo) }
func (t *tx) Note(e stats.Event)           { t.job.notes = append(t.job.notes, e) }
func (t *tx) expired(c *cell) bool         { return c.value.Expires != 0 && c.value.Expires <= t.now }
func (t *tx) claimed(c *cell) bool         { return c.claim != 0 && t.now < c.claimUntil }
func (t *tx) Get(key []byte) backend.Value { return t.live(t.cell(key)) }

// Token is the store's time in microseconds, unless this node, the job's keys or
// a tag that the batch has seen are past that.
func (t *tx) Token() core.Token {
	s := t.scheduler
	last := s.lastToken
	for _, c := range t.job.cells {
		last = max(last, c.token)
	}
	for _, tag := range t.batch.tags {
		last = max(last, tag.token)
	}
	s.lastToken = max(last+1, core.Token(t.batch.ran))
	t.minted = s.lastToken
	return t.minted
}

func (t *tx) live(c *cell) backend.Value {
	if c.value.Kind == backend.None || t.expired(c) {
		return backend.Value{}
	}
	if c.value.Kind == backend.Cached {
		if item, _ := fill.Decode(c.value.Data); item.Outdated(t) { // whoever reads the value reports a fault in it
			return backend.Value{}
		}
	}
	return c.value
}

func (t *tx) Put(key []byte, v backend.Value, d backend.Durability) {
	if start := len(t.values); len(v.Data) <= cap(t.values)-start {
		t.values = append(t.values, v.Data...)
		v.Data = t.values[start:len(t.values):len(t.values)]
	} else {
		v.Data = bytes.Clone(v.Data)
	}
	if v.Kind == backend.Cached {
		t.guard(v)
	}
	c := t.cell(key)
	if v.Kind == backend.Record {
		t.scheduler.store.open.note(c.name, v)
	}
	t.spend(c, key, v)
	c.value, c.claim, c.claimUntil = v, 0, 0
	t.write(c, d)
}

func (t *tx) Delete(key []byte, d backend.Durability) bool {
	c := t.cell(key)
	found := t.live(c).Kind != backend.None
	if c.value.Kind == backend.Record {
		t.scheduler.store.open.note(c.name, backend.Value{})
	}
	// An empty cell is left by an earlier Delete, which no replica may have yet.
	if c.value.Kind != backend.None || c.claim != 0 || c.time != 0 && d == backend.Synced {
		t.spend(c, key, backend.Value{})
		c.value, c.claim, c.claimUntil = backend.Value{}, 0, 0
		t.write(c, d)
	}
	return found
}

func (t *tx) Claim(key []byte) (core.Token, int64) {
	if c := t.cell(key); t.claimed(c) {
		return c.claim, c.claimUntil
	}
	return 0, 0
}

func (t *tx) SetClaim(key []byte, token core.Token, until int64) {
	c := t.cell(key)
	c.claim, c.claimUntil, c.value = token, until, t.live(c)
	t.write(c, backend.Lazy)
}

func (t *tx) Park(key []byte, until int64) {
	c := t.cell(key)
	c.awaited = true
	t.job.parks = append(t.job.parks, park{cell: c, until: until, writes: c.writes})
}

// tag returns the batch's copy of a tag's cell.
//
// The cell is kept for as long as any entry with the tag, and for stampGrace
// after an invalidation. A missing one so stands for a stamp of that long ago:
// whatever is older than it has lost its guard, and is outdated rather than revived.
func (t *tx) tag(tag []byte) *cell {
	s, b := t.scheduler, t.batch
	s.name = append(append(append(s.name[:0], t.job.call.space.base...), "tag:"...), tag...)
	c := b.tags[string(s.name)]
	if c == nil {
		c = &cell{name: string(s.name)}
		c.slot = s.store.topology.slotOf(c.name)
		if known := s.cells[c.name]; known != nil {
			c.content = known.content
		}
		if b.tags == nil {
			b.tags = map[string]*cell{}
		}
		b.tags[c.name] = c
		c.beginRun()
	}
	if c.token == 0 {
		c.token = core.Token(b.ran - stampGrace.Microseconds())
	}
	t.err = cmp.Or(t.err, c.err)
	return c
}

func (t *tx) Stamp(tag []byte) core.Token { return t.tag(tag).token }

// Invalidate keeps the stamp that it chose once the store has answered: by then
// this node's clock has passed every token of a fill that began before the call.
func (t *tx) Invalidate(tag []byte) {
	c, j := t.tag(tag), t.job
	stamp := j.stamp
	if stamp == 0 {
		if stamp = t.Token(); c.fresh {
			j.stamp = stamp
		}
	}
	if c.token < stamp {
		c.token, c.durable = stamp, true
		t.keep(c, t.now+stampGrace.Milliseconds())
	}
}

// guard makes the tags of v outlive it, with slack so that few fills have to.
func (t *tx) guard(v backend.Value) {
	const never = 1 << 60
	expires := min(cmp.Or(v.Expires, never), never)
	item, _ := fill.Decode(v.Data)
	for tag := range item.Tags() {
		if c := t.tag(tag); c.value.Expires < expires {
			t.keep(c, expires+max((expires-t.now)/2, time.Minute.Milliseconds()))
		}
	}
}

func (t *tx) keep(tag *cell, until int64) {
	tag.time, tag.value.Expires = t.now, max(tag.value.Expires, until)
	tag.writes++
}

package embedded

import (
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// A recovery applies the journal to an empty keyspace. It takes no locks, and
// lets nothing expire: a later effect may still prolong it.
type recovery struct {
	keyspace *Keyspace
	stopped  int64 // the last time that the journal knows of
	lag      int64 // how far the wall clock was ahead of it

	space *Namespace
	db    int

	record func(*archive.Record) bool // takes those of a backup, if one may be read

	// Only a salvage sets these.
	stray  func(key []byte) // an effect does not fit its key, and is left out
	ticked func()           // stopped was set
}

var errStrayEffect = errors.New("an effect does not fit the data before it")

func (r *recovery) apply(payload []byte) error {
	r.space = nil
	var e effect
	for in := codec.NewReader(payload); in.More(); {
		if err := e.read(&in); err != nil {
			return err
		}
		if err := r.applyEffect(&e); err != nil {
			if r.stray == nil || r.space == nil {
				return err
			}
			r.stray(e.key)
		}
	}
	return nil
}

func (r *recovery) applyEffect(e *effect) error {
	switch {
	case e.op == effectCeiling:
		r.keyspace.tokens.ceiling = e.n
	case e.op == effectClock:
		r.stopped, r.lag = max(r.stopped, e.n), 0
		if r.ticked != nil {
			r.ticked()
		}
	case e.op == effectLag:
		r.lag = e.n
	case e.op == effectBatches:
		m := &r.keyspace.mover
		m.begun.Store(max(m.begun.Load(), uint64(e.n)))
		m.done.Store(max(m.done.Load(), uint64(e.at)))
	case e.op == effectSelect:
		r.space, r.db = r.keyspace.Space(e.namespace()), e.db
	case r.space == nil:
		return errStrayEffect
	case e.op == effectPut:
		t, hash := r.locate(r.db, e.key)
		t.put(hash, e.key, backend.Value{Kind: e.kind, Expires: e.n, Data: e.data}, collection.New(e.kind))
	case e.op == effectFlush:
		r.space.flush(r.db)
	case e.op == effectStamp:
		r.space.setStamp(e.key, core.Token(e.n), e.at)
	case e.op == effectFloor:
		r.space.stamps.floor = core.Token(e.n)
	case e.op == effectPurge:
		r.space.floors[r.db].Store(uint64(e.n))
	case e.op == effectRecord && r.record != nil:
		r.record(&archive.Record{Space: r.space.database(r.db), Key: e.key, Data: e.data, Expires: e.n})
	default:
		return r.change(e)
	}
	return nil
}

func (r *recovery) locate(db int, key []byte) (*table, uint64) {
	hash, shard := r.space.route(key)
	return r.space.table(&r.space.shards[shard], db), hash
}

// change applies an effect on a key that was there when it was written.
func (r *recovery) change(e *effect) error {
	t, hash := r.locate(r.db, e.key)
	switch e.op {
	case effectVoid:
		t.void(e.key)
		return nil
	case effectMoved:
		t.unvoid(e.key)
	case effectRecord:
		return errStrayEffect
	}
	pos := t.find(hash, e.key)
	if pos < 0 {
		if e.op == effectDelete || e.op == effectMoved { // of a key that had expired before the snapshot
			return nil
		}
		return errStrayEffect
	}
	switch e.op {
	case effectDelete, effectMoved:
		t.remove(pos)
	case effectExpire:
		t.expire(pos, e.n)
	case effectSplice:
		if t.at(pos).kind != backend.String || e.n < 0 || e.n > core.MaxValueSize {
			return errStrayEffect
		}
		t.splice(pos, int(e.n), e.data)
	case effectPatch:
		if t.object(pos) == nil {
			return errStrayEffect
		}
		return t.patch(pos, e.data)
	case effectRename:
		to, hash := r.locate(e.db, e.data)
		t.move(pos, to, hash, e.data)
	}
	return nil
}

// finish drops what has expired and lets resume revise the rest.
func (r *recovery) finish(resume ResumeFunc) {
	k := r.keyspace
	now := k.clock.now()
	var out effects
	for t := range k.tables {
		r.finishTable(t, now, resume, &out)
	}
	out.clock(now, k.clock.measureSkew())
	k.append(&out)
}

func (r *recovery) finishTable(t *table, now int64, resume ResumeFunc, out *effects) {
	for pos := t.count - 1; pos >= 0; pos-- {
		if pos%pageSize == pageSize-1 {
			t.pages[pos/pageSize].prefetch()
		}
		e := t.at(pos)
		if e.expired(now) {
			t.remove(pos)
			continue
		}
		t.space.stamps.guard(e.value(), now)
		if resume == nil {
			continue
		}
		if v, changed := resume(e.value(), r.stopped, now); changed {
			out.put(t.space, t.db, e.key(), v)
			t.put(t.space.hash(e.key()), e.key(), v, nil)
		}
	}
}

// prefetch reads a byte of each entry of a full page. They lie all over memory,
// and in a loop this tight the processor waits for many of them at once.
//
//go:noinline
func (p *page) prefetch() (sum byte) {
	for i := range p {
		sum += *p[i].blob
	}
	return sum
}

// tables yields every table. It takes no lock, so nothing else may be running.
func (k *Keyspace) tables(yield func(*table) bool) {
	for _, n := range k.spaces() {
		for s := range n.each(allShards) {
			for _, t := range s.tables {
				if t != nil && !yield(t) {
					return
				}
			}
		}
	}
}

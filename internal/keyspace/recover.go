package keyspace

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/backend"
	"github.com/penstock-gateway/penstock/internal/codec"
	"github.com/penstock-gateway/penstock/internal/collection"
)

// A recovery applies the journal to an empty keyspace. It takes no locks, and
// lets nothing expire: a later effect may still prolong it.
type recovery struct {
	keyspace *Keyspace
	stopped  int64 // the last time that the journal knows of

	in    codec.Reader
	space *Namespace
	db    int
}

var errStrayEffect = errors.New("an effect does not fit the data before it")

func (r *recovery) apply(payload []byte) error {
	r.in, r.space = codec.NewReader(payload), nil
	for r.in.More() {
		if err := r.applyEffect(r.in.Byte()); err != nil || r.in.Err() != nil {
			return cmp.Or(r.in.Err(), err)
		}
	}
	return nil
}

func (r *recovery) applyEffect(effect byte) error {
	switch effect {
	case effectCeiling:
		r.keyspace.tokens.ceiling = r.in.Int()
		return nil
	case effectClock:
		r.stopped = max(r.stopped, r.in.Int())
		return nil
	case effectSelect:
		name := cmp.Or(string(r.in.Bytes()), backend.DefaultNamespace)
		if r.db = int(r.in.Byte()); r.db >= backend.Databases {
			return errStrayEffect
		}
		r.space = r.keyspace.Space(name)
		return nil
	}
	if r.space == nil {
		return errStrayEffect
	}
	switch effect {
	case effectPut:
		return r.put()
	case effectDelete, effectExpire, effectSplice, effectPatch, effectRename:
		return r.change(effect)
	case effectFlush:
		for s := range r.space.each(allShards) {
			s.flush(r.db)
		}
	case effectStamp:
		r.space.setStamp(r.in.Bytes(), core.Token(r.in.Int()), r.in.Int())
	case effectFloor:
		r.space.stamps.floor = core.Token(r.in.Int())
	default:
		return fmt.Errorf("unknown effect %d", effect)
	}
	return nil
}

func (r *recovery) locate(db int, key []byte) (*table, uint64) {
	hash, shard := r.space.route(key)
	return r.space.table(&r.space.shards[shard], db), hash
}

func (r *recovery) put() error {
	key := r.in.Bytes()
	v := backend.Value{Kind: backend.Kind(r.in.Byte()), Expires: r.in.Int(), Data: r.in.Bytes()}
	if v.Kind == backend.None || v.Kind.String() == "" {
		return fmt.Errorf("unknown kind of value %d", v.Kind)
	}
	t, hash := r.locate(r.db, key)
	t.put(hash, key, v, collection.New(v.Kind))
	return nil
}

// change applies an effect on a key that was there when it was written.
func (r *recovery) change(effect byte) error {
	key := r.in.Bytes()
	t, hash := r.locate(r.db, key)
	pos := t.find(hash, key)
	if pos < 0 {
		if effect == effectDelete { // of a key that had expired before the snapshot
			return nil
		}
		return errStrayEffect
	}
	switch effect {
	case effectDelete:
		t.remove(pos)
	case effectExpire:
		t.expire(pos, r.in.Int())
	case effectSplice:
		offset, data := r.in.Int(), r.in.Bytes()
		if t.at(pos).kind != backend.String || offset < 0 || offset > core.MaxValueSize {
			return errStrayEffect
		}
		t.splice(pos, int(offset), data)
	case effectPatch:
		if t.object(pos) == nil {
			return errStrayEffect
		}
		return t.patch(pos, r.in.Bytes())
	case effectRename:
		db, dst := int(r.in.Byte()), r.in.Bytes()
		if db >= backend.Databases {
			return errStrayEffect
		}
		to, hash := r.locate(db, dst)
		t.move(pos, to, hash, dst)
	}
	return nil
}

// finish drops what has expired and lets resume revise the rest.
func (r *recovery) finish(resume ResumeFunc) {
	k := r.keyspace
	now := k.clock.now()
	var out effects
	for _, n := range k.spaces() {
		for s := range n.each(allShards) {
			for _, t := range s.tables {
				if t != nil {
					r.finishTable(t, now, resume, &out)
				}
			}
		}
	}
	out.clock(now)
	k.append(&out)
}

func (r *recovery) finishTable(t *table, now int64, resume ResumeFunc, out *effects) {
	for pos := t.count - 1; pos >= 0; pos-- {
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

package embedded

import (
	"cmp"
	"fmt"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// The effects that the journal holds. They say what changed, never why, so
// replaying them needs no clock and no rule. The numbers are part of the
// on-disk format.
const (
	effectSelect  = 1
	effectPut     = 2
	effectDelete  = 3
	effectExpire  = 4
	effectSplice  = 5
	effectPatch   = 6
	effectRename  = 7
	effectFlush   = 8
	effectStamp   = 9
	effectFloor   = 10
	effectCeiling = 11
	effectClock   = 12
	effectLag     = 13
	effectVoid    = 14
	effectMoved   = 15
	effectPurge   = 16
	effectBatches = 17
	effectRecord  = 18
)

// effects builds one operation of the journal.
type effects struct {
	buf   []byte
	space *Namespace // selected by the effects so far
	db    int
}

func (e *effects) empty() bool { return len(e.buf) == 0 }

func (e *effects) reset() { e.buf, e.space = e.buf[:0], nil }

func (e *effects) ints(ns ...int64) {
	for _, n := range ns {
		e.buf = codec.AppendInt(e.buf, n)
	}
}

func (e *effects) bytes(b []byte) { e.buf = codec.AppendBytes(e.buf, b) }

// in starts an effect on a database.
func (e *effects) in(space *Namespace, db int, effect byte) {
	if e.space != space || e.db != db {
		e.space, e.db = space, db
		name := space.name
		if name == backend.DefaultNamespace {
			name = ""
		}
		e.buf = append(codec.AppendBytes(append(e.buf, effectSelect), name), byte(db))
	}
	e.buf = append(e.buf, effect)
}

func (e *effects) put(space *Namespace, db int, key []byte, v backend.Value) {
	e.in(space, db, effectPut)
	e.bytes(key)
	e.buf = append(e.buf, byte(v.Kind))
	e.ints(v.Expires)
	e.bytes(v.Data)
}

// onKey adds an effect whose only field is a key.
func (e *effects) onKey(space *Namespace, db int, effect byte, key []byte) {
	e.in(space, db, effect)
	e.bytes(key)
}

func (e *effects) delete(space *Namespace, db int, key []byte) { e.onKey(space, db, effectDelete, key) }

func (e *effects) expire(space *Namespace, db int, key []byte, expires int64) {
	e.in(space, db, effectExpire)
	e.bytes(key)
	e.ints(expires)
}

func (e *effects) splice(space *Namespace, db int, key []byte, offset int, data []byte) {
	e.in(space, db, effectSplice)
	e.bytes(key)
	e.ints(int64(offset))
	e.bytes(data)
}

func (e *effects) patch(space *Namespace, db int, key, effect []byte) {
	e.in(space, db, effectPatch)
	e.bytes(key)
	e.bytes(effect)
}

func (e *effects) rename(space *Namespace, db int, src []byte, dstDB int, dst []byte) {
	e.in(space, db, effectRename)
	e.bytes(src)
	e.buf = append(e.buf, byte(dstDB))
	e.bytes(dst)
}

func (e *effects) flush(space *Namespace, db int) { e.in(space, db, effectFlush) }

func (e *effects) stamp(space *Namespace, tag []byte, token core.Token, at int64) {
	e.in(space, 0, effectStamp)
	e.bytes(tag)
	e.ints(int64(token), at)
}

func (e *effects) floor(space *Namespace, token core.Token) {
	e.in(space, 0, effectFloor)
	e.ints(int64(token))
}

func (e *effects) purge(space *Namespace, db int, floor uint64) {
	e.in(space, db, effectPurge)
	e.ints(int64(floor))
}

func (e *effects) batches(m *mover) {
	e.buf = append(e.buf, effectBatches)
	e.ints(int64(m.begun.Load()), int64(m.done.Load()))
}

func (e *effects) record(space *Namespace, r *archive.Record) {
	e.in(space, r.DB, effectRecord)
	e.bytes(r.Key)
	e.ints(r.Expires)
	e.bytes(r.Data)
}

func (e *effects) ceiling(token int64) {
	e.buf = append(e.buf, effectCeiling)
	e.ints(token)
}

func (e *effects) clock(now, skew int64) {
	e.buf = append(e.buf, effectClock)
	e.ints(now)
	if skew > 0 {
		e.buf = append(e.buf, effectLag)
		e.ints(skew)
	}
}

// An effect is one that was read. Its bytes alias the payload.
type effect struct {
	op   byte
	key  []byte // or the namespace, or the tag
	data []byte // or the new key
	kind backend.Kind
	db   int
	n    int64 // the expiry, offset, token, time or batch
	at   int64 // of a stamp, or the batch that is done
}

func (e *effect) onKey() bool {
	return e.op >= effectPut && e.op <= effectRename || e.op == effectVoid || e.op == effectRecord
}

// read takes the next effect off in, and checks all that needs no data.
func (e *effect) read(in *codec.Reader) error {
	*e = effect{op: in.Byte()}
	switch e.op {
	case effectSelect:
		e.key, e.db = in.Bytes(), int(in.Byte())
	case effectPut:
		e.key, e.kind, e.n, e.data = in.Bytes(), backend.Kind(in.Byte()), in.Int(), in.Bytes()
		if e.kind == backend.None || e.kind.String() == "" {
			return cmp.Or(in.Err(), fmt.Errorf("unknown kind of value %d", e.kind))
		}
	case effectDelete, effectVoid, effectMoved:
		e.key = in.Bytes()
	case effectExpire:
		e.key, e.n = in.Bytes(), in.Int()
	case effectSplice, effectRecord:
		e.key, e.n, e.data = in.Bytes(), in.Int(), in.Bytes()
	case effectPatch:
		e.key, e.data = in.Bytes(), in.Bytes()
	case effectRename:
		e.key, e.db, e.data = in.Bytes(), int(in.Byte()), in.Bytes()
	case effectFlush:
	case effectStamp:
		e.key, e.n, e.at = in.Bytes(), in.Int(), in.Int()
	case effectFloor, effectCeiling, effectClock, effectLag, effectPurge:
		e.n = in.Int()
	case effectBatches:
		e.n, e.at = in.Int(), in.Int()
	default:
		return fmt.Errorf("unknown effect %d", e.op)
	}
	if e.db >= backend.Databases {
		return fmt.Errorf("unknown database %d", e.db)
	}
	return in.Err()
}

// namespace returns the name that a select stands for.
func (e *effect) namespace() string { return cmp.Or(string(e.key), backend.DefaultNamespace) }

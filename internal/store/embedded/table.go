package embedded

import (
	"bytes"
	"math"

	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// A table holds one shard's share of one database. Its entries are dense:
// removing one moves the last into its place. An entry therefore only ever
// moves down, and a walk from the top down meets every entry that stays, however
// often it pauses. Scans, snapshots and expiry all rely on that.
type table struct {
	space *Namespace
	db    int

	pages   []*page
	count   int
	index   index
	objects map[string]collection.Object
	most    peak // of objects

	held     map[uint64]heldRecord // by the hash of the key
	mostHeld peak

	voids  map[string]voidState // keys whose record on disk no longer counts
	moving int                  // entries with that flag

	soonest  []int64 // for each page, a time before which none of it expires
	expiring int     // entries with an expiry
	cached   int     // entries that may be evicted
	hand     int     // where eviction goes on
	dirty    []int32 // positions at which dirty entries may be
	usage    usage

	epoch flags     // the epoch flag of entries that no snapshot is waiting for
	saver *snapshot // set while entries of the other epoch remain
}

const (
	pageSize = 256
	never    = math.MaxInt64
)

type page [pageSize]entry

func newTable(space *Namespace, db int) *table {
	return &table{space: space, db: db, index: index{slots: make([]slot, minSlots)}}
}

func (t *table) at(pos int) *entry { return &t.pages[uint(pos)/pageSize][uint(pos)%pageSize] }

// find returns the position of key, expired or not, or -1. The table may be nil.
func (t *table) find(hash uint64, key []byte) int {
	if t == nil {
		return -1
	}
	slots, mask := t.index.slots, t.index.mask()
	for i := uint32(hash) & mask; slots[i] != 0; i = (i + 1) & mask {
		if s := slots[i]; s.hash() == uint32(hash) && bytes.Equal(t.at(s.pos()).key(), key) {
			return s.pos()
		}
	}
	return -1
}

// put stores v under key and returns its position. For a collection it stores
// object, and v has no data.
func (t *table) put(hash uint64, key []byte, v backend.Value, object collection.Object) int {
	pos := t.find(hash, key)
	if v.Kind == backend.Record || pos >= 0 && t.at(pos).kind == backend.Record {
		t.noteHeld(hash, key, v)
	}
	var before usage
	if pos < 0 {
		pos = t.add(hash, newEntry(key, v.Data))
	} else if e := t.at(pos); t.saver == nil && e.kind == v.Kind && object == nil && e.overwrite(v.Data) {
		t.setExpiry(pos, v.Expires) // the usual fate of a counter, with nothing to account for
		return pos
	} else {
		before = t.prepare(pos)
		t.dropObject(pos)
		t.charge(pos, -1)
		t.at(pos).setData(v.Data)
	}
	t.setKind(pos, v.Kind)
	t.setExpiry(pos, v.Expires)
	t.charge(pos, 1)
	if object != nil {
		if t.objects == nil {
			t.objects = make(map[string]collection.Object)
		}
		t.objects[string(key)] = object
		t.most.note(len(t.objects))
	}
	t.account(before, t.usageOf(pos))
	return pos
}

func (t *table) add(hash uint64, e entry) int {
	pos := t.count
	if pos == len(t.pages)*pageSize {
		t.pages, t.soonest = append(t.pages, new(page)), append(t.soonest, never)
	}
	t.count++
	e.flags = t.epoch
	*t.at(pos) = e
	t.index.fit(t.count)
	t.index.insert(newSlot(hash, pos))
	return pos
}

// prepare comes before every change to an entry. It lets a snapshot save the
// entry as it is, and returns the memory that it takes.
func (t *table) prepare(pos int) usage {
	if t.saver != nil {
		t.saver.save(t, pos)
	}
	return t.usageOf(pos)
}

func (t *table) setKind(pos int, kind backend.Kind) {
	e := t.at(pos)
	if e.kind == backend.Cached {
		t.cached--
	}
	if e.kind = kind; kind == backend.Cached {
		t.cached++
	}
}

func (t *table) setExpiry(pos int, expires int64) {
	e := t.at(pos)
	if e.expires != 0 {
		t.expiring--
	}
	if e.expires = expires; expires != 0 {
		t.expiring++
		t.soonest[pos/pageSize] = min(t.soonest[pos/pageSize], expires)
	}
}

func (t *table) object(pos int) collection.Object {
	if e := t.at(pos); e.kind.IsCollection() {
		return t.objects[string(e.key())]
	}
	return nil
}

func (t *table) dropObject(pos int) {
	if e := t.at(pos); e.kind.IsCollection() {
		delete(t.objects, string(e.key()))
	}
}

func (t *table) expire(pos int, expires int64) {
	t.prepare(pos)
	t.setExpiry(pos, expires)
}

func (t *table) splice(pos, offset int, data []byte) {
	before := t.prepare(pos)
	t.at(pos).splice(offset, data)
	t.account(before, t.usageOf(pos))
}

// patch applies an effect to the collection at pos, and removes the key if that
// empties it.
func (t *table) patch(pos int, effect []byte) error {
	before, object := t.prepare(pos), t.object(pos)
	err := object.Apply(effect)
	t.account(before, t.usageOf(pos))
	if object.Empty() {
		t.remove(pos)
	}
	return err
}

func (t *table) markDirty(pos int) {
	if e := t.at(pos); e.flags&dirty == 0 {
		e.flags |= dirty
		t.dirty = append(t.dirty, int32(pos))
	}
}

func (t *table) remove(pos int) {
	if t.at(pos).flags&moving != 0 { // it has expired, and so has the copy
		t.holdBack(pos)
	}
	t.account(t.prepare(pos), usage{})
	t.dropObject(pos)
	t.charge(pos, -1)
	removed := t.space.hash(t.at(pos).key())
	if t.at(pos).kind == backend.Record {
		delete(t.held, removed)
	}
	t.setKind(pos, backend.None)
	t.setExpiry(pos, 0)
	t.index.remove(newSlot(removed, pos))

	t.count--
	if last := t.count; pos != last {
		moved := *t.at(last)
		*t.at(pos) = moved
		hash := t.space.hash(moved.key())
		t.index.replace(newSlot(hash, last), newSlot(hash, pos))
		if moved.expires != 0 {
			t.soonest[pos/pageSize] = min(t.soonest[pos/pageSize], moved.expires)
		}
		if moved.flags&dirty != 0 {
			t.dirty = append(t.dirty, int32(pos))
		}
	}
	*t.at(t.count) = entry{}
	t.shrink()
}

// shrink gives memory back, keeping half a page so that a table on the edge of
// one does not allocate it again and again.
func (t *table) shrink() {
	t.index.fit(t.count)
	if last := len(t.pages) - 1; t.count < last*pageSize-pageSize/2 {
		t.pages[last] = nil
		t.pages, t.soonest = t.pages[:last], t.soonest[:last]
	}
}

// span returns the positions in use on a page.
func (t *table) span(page int) (first, end int) {
	return page * pageSize, min((page+1)*pageSize, t.count)
}

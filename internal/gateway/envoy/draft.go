package envoy

import (
	"bytes"
	"slices"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A draft is a transaction that holds its writes back until commit, since the
// back end has no rollback. Reads see them, so two descriptors that spend one
// counter cannot both take its last slot.
type draft struct {
	backend.Tx
	writes []write
}

type write struct {
	key        []byte
	value      backend.Value // of kind None for a deletion
	durability backend.Durability
	kept       bool   // outlasts discard
	undo       func() // set, and no key, for a change that was made outside the back end
}

var _ backend.Tentative = (*draft)(nil)

func (d *draft) OnDiscard(undo func()) { d.writes = append(d.writes, write{undo: undo}) }
func (d *draft) Confirm(key []byte)    { backend.Confirm(d.Tx, key) }

func (d *draft) Get(key []byte) backend.Value {
	for i := len(d.writes) - 1; i >= 0; i-- {
		if w := &d.writes[i]; bytes.Equal(w.key, key) {
			return w.value
		}
	}
	return d.Tx.Get(key)
}

func (d *draft) Put(key []byte, v backend.Value, durability backend.Durability) {
	v.Data = bytes.Clone(v.Data)
	d.writes = append(d.writes, write{key: key, value: v, durability: durability})
}

func (d *draft) Delete(key []byte, durability backend.Durability) bool {
	had := d.Get(key).Kind != backend.None
	d.writes = append(d.writes, write{key: key, durability: durability})
	return had
}

// mark returns the present point, for keep and discard.
func (d *draft) mark() int { return len(d.writes) }

// keep protects the writes since mark from discard.
func (d *draft) keep(mark int) {
	for i := mark; i < len(d.writes); i++ {
		d.writes[i].kept = true
	}
}

// discard forgets the writes since mark.
func (d *draft) discard(mark int) {
	for _, w := range slices.Backward(d.writes[mark:]) {
		if w.undo != nil && !w.kept {
			w.undo()
		}
	}
	rest := slices.DeleteFunc(d.writes[mark:], func(w write) bool { return !w.kept })
	d.writes = d.writes[:mark+len(rest)]
}

func (d *draft) commit() {
	for _, w := range d.writes {
		switch {
		case w.undo != nil:
			backend.OnDiscard(d.Tx, w.undo)
		case w.value.Kind == backend.None:
			d.Tx.Delete(w.key, w.durability)
		default:
			d.Tx.Put(w.key, w.value, w.durability)
		}
	}
	d.writes = nil
}

package collection

import (
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// fieldOverhead is a row, its slot in the index and the allocator's rounding.
const fieldOverhead = 88

// A Hash maps fields to values. A nil Hash reads as an empty one.
type Hash struct {
	fields table[string]
	size   int64
}

// PutField sets a field of a hash.
func PutField[T text](e Effect, field, value T) Effect {
	return codec.AppendBytes(codec.AppendBytes(e.step(stepPutField), field), value)
}

// DeleteField removes a field of a hash, if it is there.
func DeleteField(e Effect, field []byte) Effect {
	return codec.AppendBytes(e.step(stepDeleteField), field)
}

// Kind implements [Collection].
func (h *Hash) Kind() backend.Kind { return backend.Hash }

// Len returns the number of fields.
func (h *Hash) Len() int {
	if h == nil {
		return 0
	}
	return len(h.fields.rows)
}

// Get returns the value of field.
func (h *Hash) Get(field []byte) (value string, ok bool) {
	if h == nil {
		return "", false
	}
	i := find(&h.fields, field)
	if i < 0 {
		return "", false
	}
	return h.fields.rows[i].value, true
}

// Field returns the field at a position below Len.
func (h *Hash) Field(i int) string { return h.fields.rows[i].key }

// Value returns the value at a position below Len.
func (h *Hash) Value(i int) string { return h.fields.rows[i].value }

// Apply implements [Object].
func (h *Hash) Apply(effect []byte) error {
	for r := codec.NewReader(effect); r.More(); {
		if step := r.Byte(); !h.apply(step, &r) {
			return malformed(step)
		}
	}
	return nil
}

func (h *Hash) apply(step byte, r *codec.Reader) bool {
	field := r.Bytes()
	switch step {
	case stepPutField:
		value := r.Bytes()
		if r.Err() != nil {
			return false
		}
		h.put(field, value)
	case stepDeleteField:
		if r.Err() != nil {
			return false
		}
		h.delete(field)
	default:
		return false
	}
	return true
}

func (h *Hash) put(field, value []byte) {
	if i := find(&h.fields, field); i >= 0 {
		old := &h.fields.rows[i].value
		h.size += int64(len(value) - len(*old))
		*old = string(value)
		return
	}
	h.fields.add(string(field), string(value))
	h.size += int64(fieldOverhead + len(field) + len(value))
}

func (h *Hash) delete(field []byte) {
	if i := find(&h.fields, field); i >= 0 {
		h.size -= int64(fieldOverhead + len(field) + len(h.fields.rows[i].value))
		h.fields.removeAt(i)
	}
}

// Save implements [Object].
func (h *Hash) Save(emit func([]byte)) {
	s := saver{emit: emit}
	for _, row := range h.fields.rows {
		s.keep(PutField(s.buf, row.key, row.value))
	}
	s.flush()
}

// Size implements [Object].
func (h *Hash) Size() int64 { return baseSize + h.size }

// Empty implements [Object].
func (h *Hash) Empty() bool { return h.Len() == 0 }

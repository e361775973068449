package embedded

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// An entry is a key and its value in 24 bytes and one allocation. There may be
// tens of millions, so the allocation is held by a bare pointer, not a slice.
type entry struct {
	blob    *byte // the key's length as a varint, the key, the data
	expires int64
	size    uint32 // of the blob
	spare   uint16 // allocated past size
	kind    backend.Kind
	flags   flags
}

type flags uint8

const (
	dirty  flags = 1 << iota // its latest state is not in the journal yet
	used                     // read since eviction last passed by
	epoch                    // differs from the table's while a snapshot has yet to save it
	moving                   // the move under way takes it to disk, and shares its blob
)

// entryOverhead is what an entry takes beside its blob: itself and, on average,
// its share of the index.
const entryOverhead = int64(unsafe.Sizeof(entry{})) + 16

// split returns the key and the data.
func (e *entry) split() (key, data []byte) {
	blob := unsafe.Slice(e.blob, e.size)
	length, start := uint64(blob[0]), 1
	if length >= 0x80 {
		length, start = binary.Uvarint(blob)
	}
	end := start + int(length)
	return blob[start:end:end], blob[end:]
}

func (e *entry) key() []byte {
	key, _ := e.split()
	return key
}

func (e *entry) value() backend.Value {
	_, data := e.split()
	return backend.Value{Kind: e.kind, Expires: e.expires, Data: data}
}

func (e *entry) expired(now int64) bool { return e.expires != 0 && now >= e.expires }

func (e *entry) footprint() int64 { return entryOverhead + int64(e.size) + int64(e.spare) }

func newEntry(key, data []byte) entry {
	var e entry
	length := 1 + len(key)/0x80/0x80 + min(len(key)/0x80, 1) // of the varint, or a little more
	e.hold(append(codec.AppendBytes(slices.Grow([]byte(nil), length+len(key)+len(data)), key), data...))
	return e
}

func (e *entry) hold(blob []byte) {
	e.blob, e.size = unsafe.SliceData(blob), uint32(len(blob))
	e.spare = uint16(min(cap(blob)-len(blob), math.MaxUint16))
}

// head returns the blob up to the data, with all its capacity.
func (e *entry) head() []byte {
	_, data := e.split()
	return unsafe.Slice(e.blob, int(e.size)+int(e.spare))[:int(e.size)-len(data)]
}

// overwrite replaces data of the same length, and reports whether it was.
func (e *entry) overwrite(data []byte) bool {
	_, old := e.split()
	return len(old) == len(data) && copy(old, data) == len(data)
}

// setData overwrites the data in place, unless that would waste memory.
func (e *entry) setData(data []byte) {
	head := e.head()
	if size := len(head) + len(data); size > cap(head) || cap(head)-size > min(size, math.MaxUint16) {
		head = append(slices.Grow([]byte(nil), size), head...)
	}
	e.hold(append(head, data...))
}

// splice writes data at offset, padding with zeros.
func (e *entry) splice(offset int, data []byte) {
	head := e.head()
	blob := head[:e.size]
	if grow := len(head) + offset + len(data) - len(blob); grow > 0 {
		if grow > int(e.spare) {
			// Growing by more than an entry can remember would only be lost.
			room := len(blob) + grow + min(len(blob)/4, math.MaxUint16)
			blob = append(slices.Grow([]byte(nil), room), blob...)
		}
		blob = append(blob, make([]byte, grow)...)
	}
	copy(blob[len(head)+offset:], data)
	e.hold(blob)
}

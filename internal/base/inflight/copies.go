package inflight

import (
	"bytes"
	"hash/maphash"
	"sync/atomic"
	"unsafe"
	"weak"
)

// copies lets the readers of a large cache entry share one copy of it, for as long
// as any of them holds it. On Valkey hundreds of them get their answer at once.
var copies [256]atomic.Pointer[sharedCopy]

type sharedCopy struct {
	start weak.Pointer[byte]
	size  int
}

var copySeed = maphash.MakeSeed()

// Copy returns the bytes of a cache entry in memory other than that of value.
// Known is as in core.Lookup: a reader that gives it, even empty, changes nothing.
func Copy(key string, value, known []byte) []byte {
	switch {
	case len(known) > 0 && bytes.Equal(value, known):
		return known
	case known == nil || len(value) <= Small:
		return bytes.Clone(value)
	}
	slot := &copies[maphash.String(copySeed, key)%uint64(len(copies))]
	if last := slot.Load(); last != nil {
		if start := last.start.Value(); start != nil && bytes.Equal(value, unsafe.Slice(start, last.size)) {
			return unsafe.Slice(start, last.size)
		}
	}
	value = bytes.Clone(value)
	slot.Store(&sharedCopy{weak.Make(&value[0]), len(value)})
	return value
}

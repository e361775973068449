package engine

import (
	"bytes"
	"hash/maphash"
	"sync/atomic"
	"unsafe"
	"weak"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
)

// copies lets the readers of a large cache entry share one copy of it, for as long
// as any of them holds it. On Valkey hundreds of them get their answer at once.
var copies [256]atomic.Pointer[sharedCopy]

type sharedCopy struct {
	start weak.Pointer[byte]
	size  int
}

var copySeed = maphash.MakeSeed()

// copyOf returns the bytes of value in memory that outlasts the operation. Known
// is as in [core.Lookup].
func copyOf(key, value, known []byte) []byte {
	switch {
	case len(known) > 0 && bytes.Equal(value, known):
		return known
	case known == nil || len(value) <= inflight.Small:
		return bytes.Clone(value)
	}
	slot := &copies[maphash.Bytes(copySeed, key)%uint64(len(copies))]
	if last := slot.Load(); last != nil {
		if start := last.start.Value(); start != nil && bytes.Equal(value, unsafe.Slice(start, last.size)) {
			return unsafe.Slice(start, last.size)
		}
	}
	value = bytes.Clone(value)
	slot.Store(&sharedCopy{weak.Make(&value[0]), len(value)})
	return value
}

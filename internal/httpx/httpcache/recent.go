package httpcache

import (
	"bytes"
	"hash/maphash"
	"sync/atomic"
	"weak"
)

// Recent spares a hot page from being copied and parsed for each request. It is
// no cache: the store is asked every time, and an entry is used again only if
// the store's bytes are the same. The garbage collector empties it.
//
// It is safe for concurrent use, and its entries must not be changed.
type Recent struct {
	seed  maphash.Seed
	slots [1024]atomic.Pointer[weak.Pointer[parsed]]
}

// A parsed lives as long as anyone uses its entry.
type parsed struct {
	value []byte
	entry Entry
}

// NewRecent returns an empty Recent.
func NewRecent() *Recent { return &Recent{seed: maphash.MakeSeed()} }

// Parse is [Parse] for the value that read returns, which is handed what key
// may have held before.
func (r *Recent) Parse(key string, read func(known []byte) []byte) *Entry {
	slot := &r.slots[maphash.String(r.seed, key)%uint64(len(r.slots))]
	last := func() *parsed {
		if held := slot.Load(); held != nil {
			return held.Value()
		}
		return nil
	}
	known := []byte{} // not nil, which lets a store share its bytes with other readers
	p := last()
	if p != nil {
		known = p.value
	}
	value := read(known)
	if p == nil || !bytes.Equal(value, known) {
		p = last() // another reader may have got the same value meanwhile
	}
	if p != nil && bytes.Equal(value, p.value) {
		return &p.entry
	}
	entry := Parse(value)
	if entry == nil {
		return nil
	}
	p = &parsed{value, *entry}
	slot.Store(new(weak.Make(p)))
	return &p.entry
}

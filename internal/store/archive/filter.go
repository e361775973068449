package archive

import (
	"errors"
	"hash/maphash"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/codec"
)

// A filter is a Bloom filter of the keys, so that a new key costs no read. It is
// built in the background after a start, and again when it has filled up, since
// it cannot forget.
type filter struct {
	current atomic.Pointer[keySet] // nil until the first is built
	next    atomic.Pointer[keySet] // set while one is being built
	retryAt atomic.Int64           // after a build has failed, in Unix seconds
}

// A keySet has all the bits of a key in one word, so a lookup misses the
// processor's cache once.
type keySet struct {
	words []atomic.Uint64
	room  int64 // for more keys; only the goroutine that changes the archive uses it
}

const (
	keysPerWord = 6 // when it is full, which lets 2 misses in 100 through
	leastKeys   = 1 << 16
)

var seed = maphash.MakeSeed()

func (s *keySet) place(space Space, key []byte) (word *atomic.Uint64, mask uint64) {
	hash := maphash.Bytes(seed, key) + maphash.String(seed, space.Namespace) + uint64(space.DB)*0x9e3779b97f4a7c15
	at, _ := bits.Mul64(hash, uint64(len(s.words)))
	return &s.words[at], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63) | 1<<(hash>>24&63)
}

func (s *keySet) add(space Space, key []byte) {
	word, mask := s.place(space, key)
	word.Or(mask)
}

// MayHold reports false only for a key that has no record. It reads no file.
func (a *Archive) MayHold(space Space, key []byte) bool {
	if a.Len() == 0 {
		return false
	}
	s := a.filter.current.Load()
	if s == nil {
		return true
	}
	word, mask := s.place(space, key)
	return word.Load()&mask == mask
}

func (f *filter) add(records []Record) {
	// In this order, so that a set that is being made current is not missed.
	next := f.next.Load()
	for i, s := range []*keySet{next, f.current.Load()} {
		if s == nil || i > 0 && s == next {
			continue
		}
		s.room -= int64(len(records))
		for i := range records {
			s.add(records[i].Space, records[i].Key)
		}
	}
}

// renewFilter starts to build a filter if one is needed. No batch may be under way.
func (a *Archive) renewFilter() {
	f := &a.filter
	if f.next.Load() != nil || time.Now().Unix() < f.retryAt.Load() {
		return
	}
	if s := f.current.Load(); s != nil && s.room > 0 {
		return
	}
	room := max(a.Len(), leastKeys)
	words := (a.Len() + room) / keysPerWord
	if a.opts.Memory != 0 {
		words = min(words, max(a.opts.Memory/8, leastKeys/keysPerWord))
	}
	s := &keySet{words: make([]atomic.Uint64, words), room: room}
	f.next.Store(s)
	a.work.Go(func() {
		defer f.next.Store(nil)
		if err := a.fill(s); err == nil {
			f.current.Store(s)
		} else {
			f.retryAt.Store(time.Now().Add(time.Minute).Unix())
		}
	})
}

func (a *Archive) fill(s *keySet) error {
	v, err := a.View()
	if err != nil {
		return err
	}
	var space Space
	seen := 0
	err = v.scan([]byte{indexTag}, []byte{indexTag + 1}, func(key, _ []byte) (bool, error) {
		in := codec.NewReader(key[1:])
		space.read(&in)
		s.add(space, in.Rest())
		if seen++; seen%4096 == 0 {
			return true, a.life.Err()
		}
		return true, in.Err()
	})
	return errors.Join(err, v.Close())
}

// Package collection holds the Redis structures that change in place: hashes,
// lists, sets, sorted sets and streams.
//
// A collection changes only by applying an [Effect], live and in recovery
// alike, so the journal cannot disagree with memory. Everything else reads.
// Nothing here locks or reads a clock.
package collection

import (
	"fmt"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// An Object is a collection as the keyspace sees it.
type Object interface {
	// Apply makes the changes of an effect and copies what it keeps. An error
	// means damaged data, and the steps before the bad one stay applied.
	Apply(effect []byte) error

	// Save emits effects that rebuild the collection from nothing. Each is
	// about 64 KiB at most, plus one element, and valid until emit returns.
	Save(emit func(effect []byte))

	// Size estimates the bytes of memory in use, in constant time.
	Size() int64

	// Empty reports whether the key should go. A stream stays without entries.
	Empty() bool
}

// New returns an empty collection, or nil if kind is not a kind of collection.
func New(kind backend.Kind) Object {
	switch kind {
	case backend.Hash:
		return new(Hash)
	case backend.List:
		return new(List)
	case backend.Set:
		return new(Set)
	case backend.SortedSet:
		return new(SortedSet)
	case backend.Stream:
		return newStream()
	default:
		return nil
	}
}

// baseSize is roughly what a collection takes before it has elements.
const baseSize = 96

// malformed is the error for a step that is cut short, belongs to another kind
// of collection, or names something that is not there.
func malformed(step byte) error {
	return fmt.Errorf("collection step %#02x: %w", step, codec.ErrMalformed)
}

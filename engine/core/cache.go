package core

import (
	"context"
	"time"
)

// Cache is a store of values that one caller at a time rebuilds.
//
// The methods that take a token return [ErrNotOwner] once the claim has expired,
// was used, or was cancelled by a write to the key or an invalidation.
type Cache interface {
	// Get reads key and, where the value needs rebuilding and nobody has claimed it,
	// hands the caller the claim to do so.
	Get(ctx context.Context, key string, lookup Lookup) (Entry, error)

	// Fill stores the item and ends the claim. It fails with [ErrNotOwner] if
	// one of the item's tags was invalidated since the claim began.
	Fill(ctx context.Context, key string, token Token, item Item) error

	// RenewFill makes the claim last for d from now.
	RenewFill(ctx context.Context, key string, token Token, d time.Duration) error

	// AbandonFill gives the claim back, so that a waiter takes over at once.
	AbandonFill(ctx context.Context, key string, token Token) error

	// Invalidate removes the keys and every entry with one of the tags, stale
	// and kept copies included, and discards their fills in flight.
	Invalidate(ctx context.Context, keys, tags []string) error
}

// Defaults and bounds of the cache.
const (
	DefaultFill = 30 * time.Second
	MaxTags     = 256 // on one item
)

// A Lookup says how to read the cache. The zero value claims a missing entry
// for [DefaultFill] and does not wait.
type Lookup struct {
	_ growing

	Fill    time.Duration // how long a claim lasts unless renewed
	Wait    time.Duration // how long to wait for another's fill instead of answering Busy
	Peek    bool          // never claim or wait: answer Hit, Stale without a token, or Miss
	Refresh bool          // treat a fresh or stale value as a kept copy, and so rebuild it

	// Known is a value from an earlier answer, which nobody changes. If the entry
	// has the same bytes, the store may answer with Known instead of a new copy.
	Known []byte
}

// EntryState is the answer to [Cache.Get].
type EntryState string

// The answers to [Cache.Get].
const (
	Hit   EntryState = "hit"   // the value is fresh
	Stale EntryState = "stale" // use the value; with a token, also rebuild it
	Fill  EntryState = "fill"  // rebuild the value, then fill or abandon
	Busy  EntryState = "busy"  // another caller is rebuilding it
	Miss  EntryState = "miss"  // nothing to use; only a Peek gets this
)

// An Entry is what [Cache.Get] found.
type Entry struct {
	State EntryState
	Value []byte // set for Hit and Stale, and when Kept
	Kept  bool   // with Fill, Busy or Miss: Value is an outdated copy, for errors and revalidation
	Token Token  // the claim, if this caller got it
}

// An Item is a value to cache. It is fresh for TTL, then stale for Stale, then
// kept for Keep.
type Item struct {
	Value []byte
	TTL   time.Duration // at least a millisecond
	Stale time.Duration // served at once while one caller rebuilds it
	Keep  time.Duration // callers wait as on a miss, but are shown the copy
	Tags  []string
}

// Package keycache verifies API keys without a round trip, yet refuses a revoked
// one within a second.
//
// A store has a version, which changes with every revocation or rotation. An
// answer counts while it is recent, or while a recent reading shows the version
// that was known before the answer was asked for. Requests renew that reading in
// the background, so an idle cache does nothing and needs no closing.
package keycache

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

const (
	trust       = 900 * time.Millisecond // from asking the store until its word no longer counts
	renewAfter  = 200 * time.Millisecond // for the version
	askTimeout  = 3 * time.Second        // in the background
	recheck     = time.Minute            // so that the store sees that a key is in use
	maxAge      = time.Hour
	clockMargin = 5 * time.Minute // this close to a key's expiry, only the store's clock counts
	maxEntries  = 1 << 16
)

// A Digest is the SHA-256 of a secret.
type Digest = [sha256.Size]byte

// A Source is the store behind a [Cache].
type Source struct {
	Verify  func(context.Context, Digest) (core.APIKey, error)
	Version func(context.Context) (int64, error)
}

// A Cache holds only keys that were valid, so wrong ones cannot fill it.
type Cache struct {
	source   Source
	version  atomic.Pointer[reading]
	renewing atomic.Bool

	mu      sync.RWMutex
	entries map[Digest]*entry
}

// A reading is the version that the store had at or after a time.
type reading struct {
	version int64
	asked   time.Time
}

type entry struct {
	key        core.APIKey
	asked      time.Time
	under      *reading // the latest before it was asked for; nil if there was none
	rechecking atomic.Bool
}

// New returns an empty cache.
func New(source Source) *Cache { return &Cache{source: source, entries: map[Digest]*entry{}} }

// Verify returns the key with this digest, or the error of the source.
func (c *Cache) Verify(ctx context.Context, digest Digest) (core.APIKey, error) {
	now, latest := time.Now(), c.version.Load()
	if (latest == nil || now.Sub(latest.asked) > renewAfter) && c.renewing.CompareAndSwap(false, true) {
		go c.renew()
	}
	c.mu.RLock()
	e := c.entries[digest]
	c.mu.RUnlock()
	if e == nil || !e.counts(now, latest) {
		return c.ask(ctx, digest)
	}
	if now.Sub(e.asked) > recheck && e.rechecking.CompareAndSwap(false, true) {
		go c.recheck(digest, e)
	}
	return e.key, nil
}

// Forget drops every answer, so that a process sees its own revocation at once.
func (c *Cache) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.entries)
}

func (e *entry) counts(now time.Time, latest *reading) bool {
	age := now.Sub(e.asked)
	if expires := e.key.Expires; !expires.IsZero() && expires.Sub(now) < clockMargin {
		return age < trust && now.Before(expires)
	}
	return age < trust || age < maxAge && e.under != nil && latest != nil &&
		e.under.version == latest.version && now.Sub(latest.asked) < trust
}

func (c *Cache) ask(ctx context.Context, digest Digest) (core.APIKey, error) {
	e := &entry{under: c.version.Load(), asked: time.Now()}
	var err error
	e.key, err = c.source.Verify(ctx, digest)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case err == nil:
		if len(c.entries) >= maxEntries {
			for other := range c.entries { // in random order
				delete(c.entries, other)
				break
			}
		}
		c.entries[digest] = e
	case errors.Is(err, core.ErrUnknownAPIKey):
		delete(c.entries, digest)
	}
	return e.key, err
}

func (c *Cache) renew() {
	defer c.renewing.Store(false)
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	asked := time.Now()
	if version, err := c.source.Version(ctx); err == nil { // after a failure, requests ask for themselves
		c.version.Store(&reading{version, asked})
	}
}

func (c *Cache) recheck(digest Digest, e *entry) {
	defer e.rechecking.Store(false)
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	_, _ = c.ask(ctx, digest) // after a failure, the next request tries again
}

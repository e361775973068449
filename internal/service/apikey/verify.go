// Package apikey keeps the keys that the customers of an API send to it. A key is
// stored under the SHA-256 of its secret, so verifying reads one value.
package apikey

import (
	"context"
	"math/rand/v2"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/keycache"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// usedEvery is how often the use of a key is written down, in milliseconds.
const usedEvery = 60_000

// A Store is the API keys of one database of a namespace.
type Store struct {
	Space backend.Namespace
	DB    int
}

func (s Store) run(ctx context.Context, op backend.OpFunc, keys ...[]byte) error {
	return backend.Run(ctx, s.Space, s.DB, keys, op)
}

// Verify returns the key that is stored under a [RecordKey], which the caller
// declares, or [core.ErrUnknownAPIKey].
func Verify(tx backend.Tx, key []byte) (core.APIKey, error) {
	r, err := loadRecord(tx, key)
	if err != nil {
		return core.APIKey{}, err
	}
	wall := tx.Wall()
	if !r.validAt(wall) {
		return core.APIKey{}, core.ErrUnknownAPIKey
	}
	if wall-r.lastUsed >= usedEvery && tx.Admit(key, backend.None, backend.Lazy) == nil { // a full disk locks nobody out
		r.lastUsed = wall
		put(tx, key, r.append(tx.Scratch()), backend.Lazy)
	}
	return r.show(), nil
}

// Verify is [Verify] as an operation of its own.
func (s Store) Verify(ctx context.Context, digest keycache.Digest) (found core.APIKey, err error) {
	key := RecordKey(digest)
	err = s.run(ctx, func(tx backend.Tx) (err error) {
		found, err = Verify(tx, key)
		return err
	}, key)
	if err != nil {
		return core.APIKey{}, err
	}
	return found, nil
}

// Version returns a number that changes whenever a key is revoked or rotated.
// A store without one has never had a key or was flushed, perhaps only in part so
// far. Its version is new each time, so that it vouches for no cached key.
func (s Store) Version(ctx context.Context) (int64, error) {
	version, err := s.number(ctx, versionKey)
	if err == nil && version == 0 {
		version = rand.Int64()
	}
	return version, err
}

func (s Store) number(ctx context.Context, key []byte) (n int64, err error) {
	err = s.run(ctx, func(tx backend.Tx) (err error) {
		n, err = loadNumber(tx, key)
		return err
	}, key)
	return n, err
}

// Package inspect finds idempotency records and cache entries for an operator.
// It changes, claims and counts nothing.
//
// No index serves these questions, as every request would pay for its upkeep.
// A search walks the namespace instead, and holds one page of keys at most.
package inspect

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A Page selects the first Size matches, in the order of their keys, that follow After.
type Page struct {
	After string
	Size  int
}

// A Reader reads one namespace.
type Reader struct{ Space backend.Namespace }

// search loads a page of the values that match. What is gone by the time it is
// loaded is left out, so a page can be short and still have a next.
func search[T any](ctx context.Context, r Reader, page Page,
	match func(key []byte, v backend.Value) bool, load func(tx backend.Tx, key []byte) (*T, error),
) (found []*T, next string, err error) {
	keys, err := r.firstKeys(ctx, page.After, page.Size+1, match)
	if err != nil {
		return nil, "", err
	}
	if len(keys) > page.Size {
		keys, next = keys[:page.Size], keys[page.Size-1]
	}
	for _, key := range keys {
		item, err := get(ctx, r, key, func(tx backend.Tx, key []byte) (*T, error) {
			if !match(key, tx.Get(key)) {
				return nil, nil
			}
			return load(tx, key)
		})
		if err != nil {
			return nil, "", err
		}
		if item != nil {
			found = append(found, item)
		}
	}
	return found, next, nil
}

func (r Reader) firstKeys(ctx context.Context, after string, most int, match func([]byte, backend.Value) bool) ([]string, error) {
	var keys []string
	err := r.Space.Each(ctx, 0, func(key []byte, v backend.Value) bool {
		if string(key) <= after || len(keys) == most && string(key) >= keys[most-1] || !match(key, v) {
			return true
		}
		if at, seen := slices.BinarySearch(keys, string(key)); !seen {
			keys = slices.Insert(keys, at, string(key))
			keys = keys[:min(len(keys), most)]
		}
		return true
	})
	return keys, err
}

func get[T any](ctx context.Context, r Reader, key string, load func(backend.Tx, []byte) (*T, error)) (item *T, err error) {
	keys := [][]byte{[]byte(key)}
	err = backend.Run(ctx, r.Space, 0, keys, backend.OpFunc(func(tx backend.Tx) (err error) {
		item, err = load(tx, keys[0])
		return err
	}))
	return item, err
}

// date turns a time of the back end into one of the wall clock. Zero stays zero.
func date(tx backend.Tx, t int64) time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMilli(t - tx.Now() + tx.Wall()).UTC()
}

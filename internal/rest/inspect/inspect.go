// Package inspect finds idempotency records and cache entries for an operator.
// It changes, claims and counts nothing.
package inspect

import (
	"context"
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

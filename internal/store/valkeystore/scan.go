package valkeystore

import (
	"context"
	"slices"
	"strconv"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	primaryBits = 10   // the low bits of a cursor say which primary it is at
	scanCount   = 1000 // keys that Valkey looks at for one page, in any namespace
	scanChunk   = 64   // values that are in memory at once
)

// page returns the next names that start with prefix, without it.
func (n *namespace) page(ctx context.Context, prefix string, cursor uint64) (keys [][]byte, next uint64, err error) {
	primaries := n.store.topology.primaries()
	at := cursor % (1 << primaryBits)
	if at >= uint64(len(primaries)) {
		return nil, 0, nil
	}
	ctx, cancel := context.WithTimeout(ctx, n.store.timeout)
	defer cancel()
	found, err := primaries[at].do(ctx, "SCAN", strconv.FormatUint(cursor>>primaryBits, 10),
		"MATCH", prefix+"*", "COUNT", strconv.Itoa(scanCount)).AsScanEntry()
	if err != nil {
		return nil, 0, unavailable(err)
	}
	for _, name := range found.Elements {
		keys = append(keys, []byte(name[len(prefix):]))
	}
	if found.Cursor == 0 {
		return keys, (at + 1) % uint64(len(primaries)), nil
	}
	return keys, found.Cursor<<primaryBits | at, nil
}

// updatePage runs op on each key of a page, as an operation of its own, and
// calls done with each value that the final run returned.
func (n *namespace) updatePage(ctx context.Context, db int, cursor uint64,
	op func(tx backend.Tx, key []byte) backend.Value, done func(key []byte, v backend.Value),
) (uint64, error) {
	keys, next, err := n.page(ctx, string(n.appendPrefix(nil, db)), cursor)
	for chunk := range slices.Chunk(keys, scanChunk) {
		tasks, values := make([]backend.Task, len(chunk)), make([]backend.Value, len(chunk))
		for i, key := range chunk {
			tasks[i] = backend.Task{Keys: chunk[i : i+1], Op: backend.OpFunc(func(tx backend.Tx) error {
				values[i] = op(tx, key)
				return nil
			})}
		}
		n.UpdateEach(ctx, db, tasks)
		for i, task := range tasks {
			if task.Err != nil {
				return 0, task.Err
			}
			if values[i].Kind != backend.None {
				done(chunk[i], values[i])
			}
		}
	}
	return next, err
}

// Scan implements [backend.Remote].
func (n *namespace) Scan(ctx context.Context, db int, cursor uint64, visit func(key []byte, v backend.Value)) (uint64, error) {
	return n.updatePage(ctx, db, cursor, func(tx backend.Tx, key []byte) backend.Value {
		v := tx.Get(key)
		v.Data = slices.Clone(v.Data)
		return v
	}, visit)
}

// Each implements [backend.Namespace].
func (n *namespace) Each(ctx context.Context, db int, visit func(key []byte, v backend.Value) bool) (err error) {
	more := true
	for cursor := uint64(0); ; {
		cursor, err = n.Scan(ctx, db, cursor, func(key []byte, v backend.Value) { more = more && visit(key, v) })
		if cursor == 0 || !more {
			return err
		}
	}
}

// EachKey serves [backend.EachKey]. Valkey picks the keys, and sends no values.
func (n *namespace) EachKey(ctx context.Context, prefix string, visit func(key string)) error {
	for cursor := uint64(0); ; {
		rests, next, err := n.page(ctx, string(n.appendPrefix(nil, 0))+prefix, cursor)
		for _, rest := range rests {
			visit(prefix + string(rest))
		}
		if cursor = next; cursor == 0 {
			return err
		}
	}
}

// Flush implements [backend.Remote].
func (n *namespace) Flush(ctx context.Context, db int, keep func(key []byte, kind backend.Kind) bool) (err error) {
	if db == 0 && keep == nil {
		if err := n.flushNative(ctx); err != nil {
			return err
		}
	}
	for cursor := uint64(0); ; {
		cursor, err = n.updatePage(ctx, db, cursor, func(tx backend.Tx, key []byte) backend.Value {
			if keep == nil || !keep(key, tx.Get(key).Kind) {
				tx.Delete(key, backend.Synced)
			}
			return backend.Value{}
		}, nil)
		if cursor == 0 {
			return err
		}
	}
}

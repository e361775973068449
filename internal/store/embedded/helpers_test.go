package embedded_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A store is a keyspace with shorthands for its default namespace.
type store struct {
	*embedded.Keyspace
	t *testing.T
}

func open(t *testing.T, opts embedded.Options) store {
	t.Helper()
	k, err := embedded.Open(opts)
	testkit.NoError(t, err)
	t.Cleanup(func() { _ = k.Close() })
	return store{k, t}
}

func (s store) space() *embedded.Namespace { return s.Space(backend.DefaultNamespace) }

func asOp(run func(tx *embedded.Tx) error) backend.Op {
	return backend.OpFunc(func(tx backend.Tx) error { return run(tx.(*embedded.Tx)) })
}

// start runs an operation on key without waiting for the disk.
func (s store) start(key string, run func(tx *embedded.Tx, key []byte) error) (backend.Receipt, error) {
	keys := [][]byte{[]byte(key)}
	return s.space().Update(s.t.Context(), 0, keys, asOp(func(tx *embedded.Tx) error { return run(tx, keys[0]) }))
}

func (s store) run(key string, run func(tx *embedded.Tx, key []byte) error) error {
	keys := [][]byte{[]byte(key)}
	return backend.Run(s.t.Context(), s.space(), 0, keys, asOp(func(tx *embedded.Tx) error { return run(tx, keys[0]) }))
}

func (s store) all(run func(tx *embedded.Tx)) {
	s.t.Helper()
	receipt, err := s.space().UpdateAll(s.t.Context(), 0, asOp(func(tx *embedded.Tx) error { run(tx); return nil }))
	testkit.NoError(s.t, err)
	testkit.NoError(s.t, s.space().Sync(s.t.Context(), receipt.Position))
}

func putting(kind backend.Kind, data string, life time.Duration, d backend.Durability) func(*embedded.Tx, []byte) error {
	return func(tx *embedded.Tx, key []byte) error {
		if err := tx.Admit(key, kind, d); err != nil {
			return err
		}
		v := backend.Value{Kind: kind, Data: []byte(data)}
		if life != 0 {
			v.Expires = tx.Now() + life.Milliseconds()
		}
		tx.Put(key, v, d)
		return nil
	}
}

func (s store) set(key, data string, life time.Duration) error {
	return s.run(key, putting(backend.String, data, life, backend.Synced))
}

func (s store) get(key string) (data string) {
	s.t.Helper()
	testkit.NoError(s.t, s.run(key, func(tx *embedded.Tx, key []byte) error {
		data = string(tx.Get(key).Data)
		return nil
	}))
	return data
}

func name(i int) string { return fmt.Sprint("key:", i) }

// A fakeClock only moves when told to.
type fakeClock struct{ millis atomic.Int64 }

func newFakeClock() *fakeClock {
	c := new(fakeClock)
	c.millis.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli())
	return c
}

func (c *fakeClock) now() time.Time       { return time.UnixMilli(c.millis.Load()) }
func (c *fakeClock) move(d time.Duration) { c.millis.Add(d.Milliseconds()) }

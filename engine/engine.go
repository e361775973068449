// Package engine is Penstock's store, to embed in a Go program. An [Engine]
// implements [core.Limiter], [core.Replays], [core.Cache] and [core.Leases], as the
// network client does, so the middleware runs on either.
//
// Every method is atomic and safe for concurrent use.
package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// An Engine is one namespace of an open store.
type Engine struct {
	retries
	node      *node.Node
	owner     bool // of the node
	namespace string
	space     backend.Namespace
	keyCaches *sync.Map // a *keycache.Cache for each namespace of a shared back end
}

// retries are the calls that middleware repeats in the background.
type retries = retry.Owner

// Open opens the store in dir, creating the directory if need be, and locks it
// against other processes. With an empty dir the store lives in memory only.
func Open(dir string, options ...Option) (*Engine, error) {
	cfg := settings{Dir: dir}
	for _, option := range options {
		option(&cfg)
	}
	n := cfg.Existing
	if n == nil {
		var err error
		if n, err = node.Open(cfg); err != nil {
			return nil, fmt.Errorf("open engine: %w", err)
		}
	}
	e := (&Engine{retries: retry.NewOwner(), node: n, keyCaches: new(sync.Map)}).Namespace(backend.DefaultNamespace)
	e.owner = cfg.Existing == nil
	return e, nil
}

// Namespace returns a view of the same store with keys and counters of its
// own. The empty name is the default namespace. It panics on a name that starts
// with "$", since those are Penstock's.
func (e *Engine) Namespace(name string) *Engine {
	if strings.HasPrefix(name, "$") {
		panic(fmt.Sprintf("engine: namespace %q is reserved", name))
	}
	if name == "" {
		name = backend.DefaultNamespace
	}
	return &Engine{retries: e.retries, node: e.node, namespace: name, space: e.node.Backend.Namespace(name), keyCaches: e.keyCaches}
}

// Health returns why durable writes would fail now, or nil.
func (e *Engine) Health() error { return e.node.Backend.Health() }

// Close makes everything durable and unlocks the directory. Waiting and later
// calls fail with [core.ErrUnavailable]. Closing a view that [Engine.Namespace]
// returned does nothing.
//
// It first waits up to 20 seconds for writes that middleware is still retrying.
// Its error counts those that never landed.
func (e *Engine) Close() error {
	if !e.owner {
		return nil
	}
	return errors.Join(retry.Of(e).Close(), e.node.Close())
}

// A call is an operation on one key. Calls are pooled for their key's buffer.
type call struct {
	keys [1][]byte
	run  func(tx backend.Tx, key []byte) error
}

func (c *call) Run(tx backend.Tx) error { return c.run(tx, c.keys[0]) }

var calls = sync.Pool{New: func() any { return new(call) }}

// update runs an operation on key to its end.
func (e *Engine) update(ctx context.Context, key string, run func(tx backend.Tx, key []byte) error) error {
	c := calls.Get().(*call)
	// One byte past the limit is enough for the operation to refuse the key.
	c.keys[0], c.run = append(c.keys[0][:0], key[:min(len(key), core.MaxKeySize+1)]...), run
	err := backend.Run(ctx, e.space, 0, c.keys[:], c)
	c.run = nil
	calls.Put(c)
	return err
}

// query is update for an operation with an answer, which may park.
func query[T any](ctx context.Context, e *Engine, key string, run func(backend.Tx, []byte, *backend.WaitBudget) (T, error)) (T, error) {
	var state struct {
		answer T
		budget backend.WaitBudget
	}
	err := e.update(ctx, key, func(tx backend.Tx, key []byte) (err error) {
		state.answer, err = run(tx, key, &state.budget)
		return err
	})
	if err != nil {
		var none T
		return none, err
	}
	return state.answer, nil
}

// run is update for an operation whose keys are derived.
func (e *Engine) run(ctx context.Context, op backend.OpFunc, keys ...[]byte) error {
	return backend.Run(ctx, e.space, 0, keys, op)
}

package backend

import (
	"context"
	"log/slog"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/stats"
)

// Shared is a back end that several nodes use at once. Its namespaces are
// [Remote], and its transactions [Tentative].
type Shared interface {
	Backend

	// Now is the time that all nodes go by.
	Now() time.Time

	// MaxMemory is the lowest memory limit of its servers, or zero if none has one.
	MaxMemory() int64

	// Broadcast hands payload to the listeners of topic on the other nodes.
	Broadcast(ctx context.Context, topic string, payload []byte) error

	// Listen sets the listener of topic. Neither function may block. Missed is
	// called when broadcasts may have been lost.
	Listen(topic string, receive func(payload []byte), missed func())
}

// SharedOptions are what the URL of a shared back end does not say.
type SharedOptions struct {
	Relaxed bool // no write waits for a replica
	Logger  *slog.Logger
	Stats   *stats.Counters

	// Clock stands in for the store's, in tests. Tokens still follow the store.
	Clock func() time.Time
}

// Remote is a namespace whose keys are a round trip away.
type Remote interface {
	Namespace

	// UpdateEach is Update for several operations at once, none of which may
	// park. Those that share a key take effect in order, and the rest in any.
	// Their outcomes need no Sync.
	UpdateEach(ctx context.Context, db int, tasks []Task)

	// Scan visits some keys and returns the cursor for more, or zero at the end.
	// It promises what Each does.
	Scan(ctx context.Context, db int, cursor uint64, visit func(key []byte, v Value)) (uint64, error)

	// Flush deletes the keys and fill claims of db, some at a time. If keep is
	// not nil, it spares the keys that keep picks, and those of [Scripted].
	Flush(ctx context.Context, db int, keep func(key []byte, kind Kind) bool) error
}

// A Task is one operation of [Remote.UpdateEach].
type Task struct {
	Keys [][]byte
	Op   Op
	Err  error // set to what Update would return
}

// Tentative is a transaction whose run may be thrown away.
type Tentative interface {
	// OnDiscard has undo called before the operation runs again for that reason.
	OnDiscard(undo func())

	// Confirm makes the outcome as durable as a Synced write of key would.
	Confirm(key []byte)
}

// Confirm is for an operation that repeats an earlier Synced write of key, and so
// has nothing to write. That one may have failed for want of a replica, and its
// repeat must not succeed without. On a disk, reading the key already waits.
func Confirm(tx Tx, key []byte) {
	if t, ok := tx.(Tentative); ok {
		t.Confirm(key)
	}
}

// OnDiscard has undo called if this run of the operation is thrown away.
func OnDiscard(tx Tx, undo func()) {
	if t, ok := tx.(Tentative); ok {
		t.OnDiscard(undo)
	}
}

// Scripted is a namespace that runs Lua over keys of Valkey's own types, which
// no operation can see. They go with a whole flush of database 0.
type Scripted interface {
	// Now is what [Tx.Now] would return.
	Now() int64

	// Eval runs a script that answers a list of strings, over keys with one hash
	// tag. Before args, it gets the channel on which to publish a key that
	// others may watch, and the time.
	Eval(ctx context.Context, source string, keys, args []string, d Durability) ([]string, error)

	// AdmitJob reports whether the queue under key has room for a job of this size.
	AdmitJob(key string, size int) error

	// Watch starts to listen for key on that channel.
	Watch(key string) Watch
}

// A Watch is ended by one call of either method.
type Watch interface {
	// Until returns a waiter for the key or for the given time.
	Until(t int64) Waiter
	Close()
}

package backend

import (
	"context"
	"time"
)

// Shared is a back end that several nodes use at once. Its namespaces are
// [Remote], and its transactions [Tentative].
type Shared interface {
	Backend

	// Now is the time that all nodes go by.
	Now() time.Time

	// Broadcast hands payload to the listeners of topic on the other nodes.
	Broadcast(ctx context.Context, topic string, payload []byte) error

	// Listen sets the listener of topic. Neither function may block. Missed is
	// called when broadcasts may have been lost.
	Listen(topic string, receive func(payload []byte), missed func())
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

	// Flush deletes the keys and fill claims of db, some at a time.
	Flush(ctx context.Context, db int) error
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
}

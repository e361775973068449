package gate

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// UnsureWait is the longest that a client with a key is told to wait while the
// store cannot be asked to keep its record.
const UnsureWait = time.Minute

// RetentionPast returns how long a record must live for a client that is told to wait.
// The margin of an hour to a day is for a client that comes back late.
func RetentionPast(wait time.Duration) time.Duration {
	return min(wait+min(max(wait, time.Hour), 24*time.Hour), core.MaxRetention)
}

// KeepRecord makes the idempotency record under key outlive wait, and reports whether
// there is one. A retry that outlived its record would run a second time.
func KeepRecord(ctx context.Context, store core.Replays, key string, wait time.Duration) (found bool, err error) {
	claim, err := store.Begin(ctx, key, core.Request{Fingerprint: format.NoFingerprint, Peek: true, Keep: RetentionPast(wait)})
	return err == nil && claim.State != core.Unclaimed, err
}

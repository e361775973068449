// Package queue holds job queues: the interface that every protocol calls, and its
// implementations on the streams of the embedded back end and of Valkey.
package queue

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A Store keeps the queues of every namespace. Its methods mean what those of
// [core.Enqueuer], [core.Jobs] and [core.Queues] do, and each is atomic.
type Store interface {
	Enqueue(ctx context.Context, c Caller, queue string, job core.NewJob) (core.Enqueued, error)
	Fetch(ctx context.Context, c Caller, queue string, fetch core.Fetch) ([]core.Delivery, error)
	Extend(ctx context.Context, c Caller, queue string, lease time.Duration, receipts []string) ([]bool, error)
	Ack(ctx context.Context, c Caller, queue string, receipts []string) ([]bool, error)
	Retry(ctx context.Context, c Caller, queue, receipt string, delay time.Duration, reason string) error
	Bury(ctx context.Context, c Caller, queue, receipt, reason string) error
	Leave(ctx context.Context, c Caller, queue, worker string) (int, error)

	Names(ctx context.Context, c Caller) ([]string, error)
	Depth(ctx context.Context, c Caller, queue string) (core.Depth, error)
	Dead(ctx context.Context, c Caller, queue, after string, count int) ([]core.DeadLetter, error)
	Requeue(ctx context.Context, c Caller, queue string, letters []string) (int, error)
	Discard(ctx context.Context, c Caller, queue string, letters []string) (int, error)
}

// A Caller says whose queues a call is about, and who does its waiting.
type Caller struct {
	Space      backend.Namespace
	WaitBudget *backend.WaitBudget

	// Receipt, if set, is left with what the call would otherwise wait for, so
	// that a pipeline can wait for the disk once.
	Receipt *backend.Receipt
}

func (c Caller) update(ctx context.Context, keys [][]byte, op backend.OpFunc) error {
	if c.Receipt == nil {
		return backend.Run(ctx, c.Space, 0, keys, op)
	}
	receipt, err := c.Space.Update(ctx, 0, keys, op)
	*c.Receipt = backend.Receipt{Position: max(c.Receipt.Position, receipt.Position), Parked: receipt.Parked}
	return err
}

// Key returns the key of a queue's stream. Its other keys start with it, and so
// share its hash tag.
func Key(queue string) []byte { return []byte("penstock:jobs:{" + queue + "}") }

// Owns reports whether key is one of those that queues are made of.
func Owns(key []byte) bool {
	return string(key) == namesKey || strings.HasPrefix(string(key), "penstock:jobs:{")
}

const (
	maxNameSize   = 200
	maxDedupSize  = 1 << 10
	maxReasonSize = 1 << 10

	// batchSize is where a batch of large payloads ends, well within any reply.
	batchSize = 8 << 20
)

func invalid(field, format string, args ...any) error {
	return &core.InvalidError{Field: field, Reason: fmt.Sprintf(format, args...)}
}

func checkName(field, name string) error {
	odd := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._:-", r)
	}
	if name == "" || len(name) > maxNameSize || strings.ContainsFunc(name, odd) {
		return invalid(field, "must be 1 to %d letters, digits and characters of ._:-", maxNameSize)
	}
	return nil
}

func checkSpan(field string, d, least time.Duration) error {
	if d < least || d > core.MaxDuration {
		return invalid(field, "must be between %v and 100 years", least)
	}
	return nil
}

func checkCount(field string, n, least int) error {
	if n < least || n > core.MaxJobBatch {
		return invalid(field, "must be between %d and %d", least, core.MaxJobBatch)
	}
	return nil
}

// clip cuts a reason to size, and keeps it text.
func clip(reason string) string {
	return strings.ToValidUTF8(reason[:min(len(reason), maxReasonSize)], "")
}

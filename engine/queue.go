package engine

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/queue"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

var (
	_ core.Enqueuer = (*Engine)(nil)
	_ core.Jobs     = (*Engine)(nil)
	_ core.Queues   = (*Engine)(nil)
)

func (e *Engine) caller() queue.Caller { return queue.Caller{Space: e.space} }

// Enqueue implements [core.Enqueuer].
func (e *Engine) Enqueue(ctx context.Context, name string, job core.NewJob) (core.Enqueued, error) {
	return e.node.Queues.Enqueue(ctx, e.caller(), name, job)
}

// FetchJobs implements [core.Jobs].
func (e *Engine) FetchJobs(ctx context.Context, name string, fetch core.Fetch) ([]core.Delivery, error) {
	return e.node.Queues.Fetch(ctx, queue.Caller{Space: e.space, WaitBudget: new(backend.WaitBudget)}, name, fetch)
}

// ExtendJobs implements [core.Jobs].
func (e *Engine) ExtendJobs(ctx context.Context, name string, d time.Duration, receipts ...string) ([]bool, error) {
	return e.node.Queues.Extend(ctx, e.caller(), name, d, receipts)
}

// AckJobs implements [core.Jobs].
func (e *Engine) AckJobs(ctx context.Context, name string, receipts ...string) ([]bool, error) {
	return e.node.Queues.Ack(ctx, e.caller(), name, receipts)
}

// RetryJob implements [core.Jobs].
func (e *Engine) RetryJob(ctx context.Context, name, receipt string, delay time.Duration, reason string) error {
	return e.node.Queues.Retry(ctx, e.caller(), name, receipt, delay, reason)
}

// BuryJob implements [core.Jobs].
func (e *Engine) BuryJob(ctx context.Context, name, receipt, reason string) error {
	return e.node.Queues.Bury(ctx, e.caller(), name, receipt, reason)
}

// LeaveQueue implements [core.Jobs].
func (e *Engine) LeaveQueue(ctx context.Context, name, worker string) (int, error) {
	return e.node.Queues.Leave(ctx, e.caller(), name, worker)
}

// QueueNames implements [core.Queues].
func (e *Engine) QueueNames(ctx context.Context) ([]string, error) {
	return e.node.Queues.Names(ctx, e.caller())
}

// QueueDepth implements [core.Queues].
func (e *Engine) QueueDepth(ctx context.Context, name string) (core.Depth, error) {
	return e.node.Queues.Depth(ctx, e.caller(), name)
}

// DeadLetters implements [core.Queues].
func (e *Engine) DeadLetters(ctx context.Context, name, after string, count int) ([]core.DeadLetter, error) {
	return e.node.Queues.Dead(ctx, e.caller(), name, after, count)
}

// Requeue implements [core.Queues].
func (e *Engine) Requeue(ctx context.Context, name string, letters ...string) (int, error) {
	return e.node.Queues.Requeue(ctx, e.caller(), name, letters)
}

// Discard implements [core.Queues].
func (e *Engine) Discard(ctx context.Context, name string, letters ...string) (int, error) {
	return e.node.Queues.Discard(ctx, e.caller(), name, letters)
}

// Package jobs has typed job queues, on the embedded engine or the client.
//
//	const receipts = jobs.Queue[Receipt]("receipts")
//
//	receipts.Enqueue(ctx, store, receipt, jobs.After(time.Minute))
//	receipts.Work(ctx, store, jobs.Options{}, sendReceipt)
//
// A job runs at least once, so a handler must be safe to repeat.
package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/internal/payload"
)

// A Queue is the name of a queue of T. Values travel as JSON, except that a
// []byte is sent as it is.
type Queue[T any] string

// An EnqueueOption says when a job is due, or what makes it a duplicate.
type EnqueueOption func(*core.NewJob)

// After makes a job due after a delay.
func After(delay time.Duration) EnqueueOption { return func(j *core.NewJob) { j.Delay = delay } }

// At makes a job due at a time, by the store's clock.
func At(t time.Time) EnqueueOption { return func(j *core.NewJob) { j.At = t } }

// Key makes later jobs with the same key duplicates, until a day after this one
// is due. It also makes Enqueue safe to repeat after an outage.
func Key(key string) EnqueueOption { return func(j *core.NewJob) { j.Key = key } }

// Keep remembers the [Key] for d instead of a day.
func Keep(d time.Duration) EnqueueOption { return func(j *core.NewJob) { j.Keep = d } }

// Enqueue adds a job, which is as durable as the store once Enqueue returns.
func (q Queue[T]) Enqueue(ctx context.Context, store core.Enqueuer, value T, options ...EnqueueOption) (core.Enqueued, error) {
	data, err := payload.Encode(value)
	if err != nil {
		return core.Enqueued{}, fmt.Errorf("encode job: %w", err)
	}
	job := core.NewJob{Payload: data}
	for _, option := range options {
		option(&job)
	}
	return store.Enqueue(ctx, string(q), job)
}

// A Job is one attempt at a value of a queue.
type Job[T any] struct {
	ID      string // the same in every attempt
	Attempt int    // from 1
	Value   T
}

// The causes with which the context of a handler is cancelled.
var (
	ErrTakenOver = errors.New("penstock: the job's lease expired and it was taken over")
	ErrStopped   = errors.New("penstock: the worker has stopped")
)

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that no retry can cure, so that its job becomes a
// dead letter at once. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

// Work runs the queue's jobs until ctx ends, then lets those under way finish
// and returns nil. It keeps trying through an outage, and fails only for wrong
// options or a refused access key.
//
// A job whose handler returns an error or panics is retried, and in the end
// becomes a dead letter. One that is not a T becomes a dead letter at once.
func (q Queue[T]) Work(ctx context.Context, store core.Jobs, opts Options, handle func(context.Context, Job[T]) error) error {
	if err := opts.Validate(); err != nil {
		return err
	}
	return newWorker(store, string(q), opts, func(ctx context.Context, d core.Delivery) error {
		value, err := payload.Decode[T](d.Payload)
		if err != nil {
			return Permanent(fmt.Errorf("decode job: %w", err))
		}
		return handle(ctx, Job[T]{d.ID, d.Attempt, value})
	}).work(ctx)
}

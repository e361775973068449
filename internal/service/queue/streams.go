package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
)

// Streams is the [Store] of the embedded back end.
//
// A queue is a stream with one consumer group, which holds only unfinished
// jobs. A leased job is a pending entry whose delivery time is set ahead, to
// the end of the lease, so the holder's setting decides when it may be taken
// over and not that of whoever comes by.
type Streams struct{}

var _ Store = Streams{}

const (
	groupName  = "workers"
	dedupInfix = ":key:"
	namesKey   = "penstock:queues" // a set
)

// A state is one queue inside a transaction.
type state struct {
	tx      backend.Tx
	store   collection.Tx
	key     []byte
	deadKey []byte
	group   streams.Group // without its Group if the queue does not exist
	dead    *collection.Stream
}

// roomy admits writes whatever the memory, for those that only move a job: a
// full store must still let its queues be worked off.
type roomy struct{ collection.Tx }

func (r roomy) Admit(key []byte, _ backend.Kind, d backend.Durability) error {
	return r.Tx.Admit(key, backend.None, d)
}

// within runs an operation on a queue and on any further keys.
func within[T any](ctx context.Context, c Caller, queue string, run func(*state) (T, error), more ...[]byte) (T, error) {
	var answer, none T
	if err := checkName("queue", queue); err != nil {
		return none, err
	}
	key := slices.Clip(Key(queue))
	keys := append([][]byte{key, append(key, ":dead"...)}, more...)
	err := c.update(ctx, keys, func(tx backend.Tx) (err error) {
		q := state{tx: tx, store: tx.(collection.Tx), key: keys[0], deadKey: keys[1]}
		if err = q.load(); err == nil {
			answer, err = run(&q)
		}
		return err
	})
	if err != nil {
		return none, err
	}
	return answer, nil
}

func (q *state) load() (err error) {
	q.group, err = streams.OpenGroup(q.store, q.key, groupName)
	if err != nil && !errors.Is(err, streams.ErrNoStream) && !errors.Is(err, streams.ErrNoGroup) {
		return err
	}
	q.dead, err = collection.Load[*collection.Stream](q.store, q.deadKey)
	return err
}

func (q *state) exists() bool { return q.group.Group != nil }

var errNoQueue = errors.New("the queue does not exist")

// withinCreated is within for an operation that needs the queue to exist. Only
// the call that creates it locks the set of names.
func withinCreated[T any](ctx context.Context, c Caller, queue string, run func(*state) (T, error), more ...[]byte) (T, error) {
	answer, err := within(ctx, c, queue, func(q *state) (none T, _ error) {
		if !q.exists() {
			return none, errNoQueue
		}
		return run(q)
	}, more...)
	if !errors.Is(err, errNoQueue) {
		return answer, err
	}
	return within(ctx, c, queue, func(q *state) (none T, _ error) {
		if err := q.create(queue); err != nil {
			return none, err
		}
		return run(q)
	}, append(more, []byte(namesKey))...)
}

func (q *state) create(name string) error {
	if q.exists() {
		return nil
	}
	names, err := collection.Load[*collection.Set](q.store, []byte(namesKey))
	if err != nil {
		return err
	}
	if _, err := collection.Grow(q.store, []byte(namesKey), names, collection.AddMember(q.tx.Scratch(), name)); err != nil {
		return err
	}
	if err := streams.CreateGroup(roomy{q.store}, q.key, groupName, collection.ID{}, 0); err != nil {
		return err
	}
	return q.load()
}

// add appends a job that the caller has found room for.
func (q *state) add(r record, delay int64) (collection.ID, error) {
	if delay > 0 {
		delay++ // Now is rounded down, and no job may be early
	}
	return streams.Add(roomy{q.store}, q.key, streams.Addition{Fields: r.fields(), Delay: delay})
}

// Enqueue implements [Store].
func (Streams) Enqueue(ctx context.Context, c Caller, queue string, job core.NewJob) (core.Enqueued, error) {
	if err := checkJob(job); err != nil {
		return core.Enqueued{}, err
	}
	if job.Key == "" {
		return withinCreated(ctx, c, queue, func(q *state) (core.Enqueued, error) { return q.enqueue(job, nil) })
	}
	dedup := append(Key(queue), dedupInfix+job.Key...)
	return withinCreated(ctx, c, queue, func(q *state) (core.Enqueued, error) { return q.enqueue(job, dedup) }, dedup)
}

func checkJob(job core.NewJob) error {
	switch {
	case len(job.Payload) > core.MaxPayloadSize:
		return invalid("payload", "must be at most %d bytes", core.MaxPayloadSize)
	case len(job.Key) > maxDedupSize:
		return invalid("key", "must be at most %d bytes", maxDedupSize)
	case job.Keep != 0 && job.Key == "":
		return invalid("keep", "must come with a key")
	case job.Delay != 0 && !job.At.IsZero():
		return invalid("at", "must not come with a delay")
	}
	return cmp.Or(checkSpan("delay", job.Delay, 0), checkSpan("keep", job.Keep, 0))
}

// delayOf returns how long after wall the job is due.
func delayOf(job core.NewJob, wall int64) (time.Duration, error) {
	if job.At.IsZero() {
		return job.Delay, nil
	}
	delay := max(job.At.Sub(time.UnixMilli(wall)), 0)
	if delay > core.MaxDuration {
		return 0, invalid("at", "must be at most 100 years from now")
	}
	return delay, nil
}

func (q *state) enqueue(job core.NewJob, dedup []byte) (_ core.Enqueued, err error) {
	if job.Delay, err = delayOf(job, q.tx.Wall()); err != nil {
		return core.Enqueued{}, err
	}
	if dedup != nil {
		switch first := q.tx.Get(dedup); first.Kind {
		case backend.String:
			return core.Enqueued{ID: string(first.Data), Duplicate: true}, nil
		case backend.None:
		default:
			return core.Enqueued{}, core.ErrWrongType
		}
	}
	if err := q.tx.Admit(q.key, backend.Stream, backend.Synced); err != nil {
		return core.Enqueued{}, err
	}
	id, err := q.add(record{payload: job.Payload}, timing.Millis(job.Delay))
	if err == nil && dedup != nil {
		expires := q.tx.Now() + timing.Millis(job.Delay+cmp.Or(job.Keep, core.DefaultJobKeep))
		q.tx.Put(dedup, backend.Value{Kind: backend.String, Expires: expires, Data: id.Append(nil)}, backend.Synced)
	}
	return core.Enqueued{ID: id.String()}, err
}

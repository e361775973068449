package queue

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
)

// Names implements [Store].
func (Streams) Names(ctx context.Context, c Caller) ([]string, error) {
	var names []string
	err := c.update(ctx, [][]byte{[]byte(namesKey)}, func(tx backend.Tx) error {
		set, err := collection.Load[*collection.Set](tx.(collection.Tx), []byte(namesKey))
		names = make([]string, set.Len())
		for i := range names {
			names[i] = set.At(i)
		}
		return err
	})
	slices.Sort(names)
	return names, err
}

// Depth implements [Store].
func (Streams) Depth(ctx context.Context, c Caller, queue string) (core.Depth, error) {
	return within(ctx, c, queue, func(q *state) (core.Depth, error) {
		depth := core.Depth{Dead: q.dead.Len()}
		if !q.exists() {
			return depth, nil
		}
		for p := range q.group.PendingFrom(collection.ID{}) {
			if p.DeliveredAt > q.tx.Now() {
				depth.Running++
			}
		}
		depth.Delayed = q.group.NotDue(q.tx.Now())
		depth.Ready = q.group.Lag() - depth.Delayed + q.group.PendingCount() - depth.Running
		return depth, nil
	})
}

// Dead implements [Store].
func (Streams) Dead(ctx context.Context, c Caller, queue, after string, count int) ([]core.DeadLetter, error) {
	last, err := checkPage(after, count)
	if err != nil {
		return nil, err
	}
	return within(ctx, c, queue, func(q *state) (page []core.DeadLetter, _ error) {
		size := 0
		for entry := range q.dead.Range(last, collection.MaxID(), false) {
			if entry.ID == last {
				continue
			}
			r := recordOf(entry)
			page = append(page, core.DeadLetter{
				ID: entry.ID.String(), JobID: r.id, Attempts: r.attempts,
				Died: time.UnixMilli(int64(entry.ID.Millis)), Reason: r.reason, Payload: bytes.Clone(r.payload),
			})
			if size += len(r.payload); len(page) == count || size >= batchSize {
				break
			}
		}
		return page, nil
	})
}

func checkPage(after string, count int) (collection.ID, error) {
	last, ok := parseID(after)
	if !ok && after != "" {
		return last, invalid("after", "must be the ID of a dead letter, not %.40q", after)
	}
	return last, checkCount("count", count, 1)
}

// Requeue implements [Store].
func (Streams) Requeue(ctx context.Context, c Caller, queue string, letters []string) (int, error) {
	ids, err := parseAll("letters", letters, parseLetter)
	if err != nil {
		return 0, err
	}
	// A queue is not created for letters that are not there.
	if dead, err := within(ctx, c, queue, func(q *state) (int, error) { return q.dead.Len(), nil }); dead == 0 {
		return 0, err
	}
	return withinCreated(ctx, c, queue, func(q *state) (found int, err error) {
		for _, id := range ids {
			entry, ok := q.dead.Entry(id)
			if !ok {
				continue
			}
			r := recordOf(entry)
			r.attempts = 0
			if _, err := q.add(r, 0); err != nil {
				return 0, err
			}
			if _, err := streams.Delete(q.store, q.deadKey, id); err != nil {
				return 0, err
			}
			found++
		}
		return found, nil
	})
}

// Discard implements [Store].
func (Streams) Discard(ctx context.Context, c Caller, queue string, letters []string) (int, error) {
	ids, err := parseAll("letters", letters, parseLetter)
	if err != nil {
		return 0, err
	}
	return within(ctx, c, queue, func(q *state) (int, error) { return streams.Delete(q.store, q.deadKey, ids...) })
}

package queue

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
)

// Fetch implements [Store].
func (Streams) Fetch(ctx context.Context, c Caller, queue string, f core.Fetch) ([]core.Delivery, error) {
	f, err := completeFetch(f)
	if err != nil {
		return nil, err
	}
	jobs, err := within(ctx, c, queue, func(q *state) ([]core.Delivery, error) {
		b := batch{state: q, Fetch: f, wake: math.MaxInt64}
		err := b.fill()
		if err == nil && len(b.jobs) == 0 {
			c.WaitBudget.Park(q.tx, q.key, f.Wait, b.wake)
		}
		return b.jobs, err
	})
	for i := range jobs {
		jobs[i].Payload = bytes.Clone(jobs[i].Payload) // a handler may write to it
	}
	return jobs, err
}

// completeFetch checks f and fills in its defaults.
func completeFetch(f core.Fetch) (core.Fetch, error) {
	f.Count, f.Lease = cmp.Or(f.Count, 1), cmp.Or(f.Lease, core.DefaultJobLease)
	f.Attempts = cmp.Or(f.Attempts, core.DefaultAttempts)
	if f.Attempts < 1 {
		return f, invalid("attempts", "must be positive")
	}
	return f, cmp.Or(checkName("worker", f.Worker), checkCount("count", f.Count, 1),
		checkSpan("lease", f.Lease, 0), checkSpan("wait", f.Wait, 0))
}

// A batch is the jobs of one fetch.
type batch struct {
	*state
	core.Fetch
	jobs []core.Delivery
	size int
	wake int64 // when there may next be a job, without a write
}

func (b *batch) full() bool { return len(b.jobs) == b.Count || b.size >= batchSize }

func (b *batch) fill() error {
	if !b.exists() {
		return nil
	}
	if b.Resume {
		if _, err := b.lapse(b.Worker, 0); err != nil {
			return err
		}
	}
	if err := b.takeLapsed(); err != nil || b.full() {
		return err
	}
	b.wake = min(b.wake, b.group.Wake())
	if b.group.Lag() == b.group.NotDue(b.tx.Now()) {
		return nil // a read would write down that the worker came by
	}
	fresh, err := b.group.Read(streams.Reading{Consumer: b.Worker, Count: b.Count - len(b.jobs), Bytes: batchSize - b.size})
	if err != nil {
		return err
	}
	ids := make([]collection.ID, len(fresh))
	for i, d := range fresh {
		ids[i] = d.ID
		b.hand(d)
	}
	return b.lease(b.Worker, timing.Millis(b.Lease), ids...)
}

// takeLapsed takes over jobs whose lease has ended, or buries them if that was
// their last attempt.
func (b *batch) takeLapsed() error {
	for _, p := range b.lapsed() {
		if b.full() {
			break
		}
		var err error
		switch entry, ok := b.group.Stream().Entry(p.ID); {
		case !ok: // deleted by a stream command
			err = b.finish(p)
		case recordOf(entry).attempts+int(p.Deliveries) >= b.Attempts:
			err = b.bury(p, lapsedReason(p.Owner.Name))
		default:
			b.hand(streams.Delivery{Entry: entry, Deliveries: p.Deliveries + 1})
			if _, err = b.group.Claim(streams.Claim{Consumer: b.Worker, Idle: -timing.Millis(b.Lease)}, p.ID); err == nil {
				err = b.dismiss(p.Owner)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// lapsed returns the jobs whose lease has ended, the worker's own first. It
// looks at every leased job, of which there are as many as workers have slots.
func (b *batch) lapsed() []*collection.Pending {
	var own, others []*collection.Pending
	now := b.tx.Now()
	for p := range b.group.PendingFrom(collection.ID{}) {
		switch {
		case p.DeliveredAt > now:
			b.wake = min(b.wake, p.DeliveredAt)
		case p.Owner.Name == b.Worker:
			own = append(own, p)
		default:
			others = append(others, p)
		}
	}
	return slices.Concat(own, others)
}

func (b *batch) hand(d streams.Delivery) {
	r := recordOf(d.Entry)
	b.size += len(r.payload)
	b.jobs = append(b.jobs, core.Delivery{
		ID: r.id, Receipt: receipt{d.ID, d.Deliveries, b.Worker}.String(),
		Attempt: r.attempts + int(d.Deliveries), Payload: r.payload,
	})
}

package queue

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
)

// Extend implements [Store].
func (Streams) Extend(ctx context.Context, c Caller, queue string, lease time.Duration, receipts []string) ([]bool, error) {
	if err := checkSpan("lease", lease, time.Nanosecond); err != nil {
		return nil, err
	}
	return eachHeld(ctx, c, queue, receipts, func(q *state, p *collection.Pending) error {
		return q.lease(p.Owner.Name, timing.Millis(lease), p.ID)
	})
}

// Ack implements [Store].
func (Streams) Ack(ctx context.Context, c Caller, queue string, receipts []string) ([]bool, error) {
	return eachHeld(ctx, c, queue, receipts, (*state).finish)
}

// Retry implements [Store].
func (Streams) Retry(ctx context.Context, c Caller, queue, receipt string, delay time.Duration, reason string) error {
	if err := checkSpan("delay", delay, 0); err != nil {
		return err
	}
	return oneHeld(ctx, c, queue, receipt, func(q *state, p *collection.Pending) error {
		if _, err := q.add(q.failed(p, reason), timing.Millis(delay)); err != nil {
			return err
		}
		return q.finish(p)
	})
}

// Bury implements [Store].
func (Streams) Bury(ctx context.Context, c Caller, queue, receipt, reason string) error {
	return oneHeld(ctx, c, queue, receipt, func(q *state, p *collection.Pending) error { return q.bury(p, reason) })
}

// Leave implements [Store].
func (Streams) Leave(ctx context.Context, c Caller, queue, worker string) (int, error) {
	if err := checkName("worker", worker); err != nil {
		return 0, err
	}
	return within(ctx, c, queue, func(q *state) (int, error) { return q.lapse(worker, 1) })
}

// eachHeld acts on the jobs that receipts still hold, and reports which do.
func eachHeld(ctx context.Context, c Caller, queue string, texts []string, act func(*state, *collection.Pending) error) ([]bool, error) {
	receipts, err := parseAll("receipts", texts, parseReceipt)
	if err != nil {
		return nil, err
	}
	return within(ctx, c, queue, func(q *state) ([]bool, error) {
		held := make([]bool, len(receipts))
		for i, r := range receipts {
			if p := q.held(r); p != nil {
				if err := act(q, p); err != nil {
					return nil, err
				}
				held[i] = true
			}
		}
		return held, nil
	})
}

func oneHeld(ctx context.Context, c Caller, queue, receipt string, act func(*state, *collection.Pending) error) error {
	return owned(eachHeld(ctx, c, queue, []string{receipt}, act))
}

func owned(held []bool, err error) error {
	if err == nil && !held[0] {
		return core.ErrNotOwner
	}
	return err
}

// held returns the job that r holds, or nil. A lapsed lease holds until
// someone takes the job over.
func (q *state) held(r receipt) *collection.Pending {
	if !q.exists() {
		return nil
	}
	p := q.group.Pending(r.entry)
	if p == nil || p.Deliveries != r.deliveries || p.Owner.Name != r.worker {
		return nil
	}
	if _, ok := q.group.Stream().Entry(p.ID); !ok {
		return nil
	}
	return p
}

// lease makes jobs the worker's for so many milliseconds from now.
func (q *state) lease(worker string, millis int64, ids ...collection.ID) error {
	_, err := q.group.Claim(streams.Claim{Consumer: worker, Uncounted: true, Idle: -millis}, ids...)
	return err
}

// lapse ends a worker's leases, gives each job so many attempts back, and
// returns how many jobs there were.
func (q *state) lapse(worker string, refund int64) (n int, err error) {
	if !q.exists() || q.group.Consumer(worker) == nil {
		return 0, nil
	}
	for _, p := range slices.Collect(q.group.Consumer(worker).PendingFrom(collection.ID{})) {
		// One that has lapsed already, by this call's first run perhaps, stays as it is.
		if p.DeliveredAt > q.tx.Now() {
			_, claimErr := q.group.Claim(streams.Claim{Consumer: worker, Deliveries: new(p.Deliveries - refund)}, p.ID)
			n, err = n+1, cmp.Or(err, claimErr)
		}
	}
	return n, err
}

// failed returns the record that follows a failed attempt.
func (q *state) failed(p *collection.Pending, reason string) record {
	entry, _ := q.group.Stream().Entry(p.ID)
	r := recordOf(entry)
	r.attempts, r.reason = r.attempts+int(p.Deliveries), clip(reason)
	return r
}

// bury, like Retry, adds the new entry before it deletes the old, so a disk
// that fills up between the two loses no job.
func (q *state) bury(p *collection.Pending, reason string) error {
	if _, err := streams.Add(roomy{q.store}, q.deadKey, streams.Addition{Fields: q.failed(p, reason).fields()}); err != nil {
		return err
	}
	return q.finish(p)
}

// finish leaves no trace of an entry.
func (q *state) finish(p *collection.Pending) error {
	if _, err := streams.Delete(q.store, q.key, p.ID); err != nil {
		return err
	}
	if _, err := q.group.Ack(p.ID); err != nil {
		return err
	}
	return q.dismiss(p.Owner)
}

// dismiss forgets a worker that holds nothing, or names would pile up.
func (q *state) dismiss(worker *collection.Consumer) error {
	if worker.PendingCount() > 0 {
		return nil
	}
	_, err := q.group.RemoveConsumer(worker.Name)
	return err
}

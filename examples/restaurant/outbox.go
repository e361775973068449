package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/jobs"
	"github.com/penstock-gateway/penstock/engine/lock"
)

const (
	maxAttempts = 5

	// dedupFor is how long a relay may stay down after a crash without sending
	// its last row twice.
	dedupFor = 30 * 24 * time.Hour
)

// relay moves outbox rows to the kitchen's queue. One instance at a time does.
func (r *restaurant) relay(ctx context.Context) error {
	return lock.Lead(ctx, r.store, "outbox-relay", lock.Options{TTL: 5 * time.Second}, func(ctx context.Context, _ core.Token) error {
		for ctx.Err() == nil {
			ordered := r.ordered
			if err := r.drainOutbox(ctx); err != nil && ctx.Err() == nil {
				slog.Warn("the relay will try again", "error", err)
				ordered = nil // new orders must not use up the attempts of an old one
			}
			select {
			case <-ordered:
			case <-time.After(r.relayGap):
			case <-ctx.Done():
			}
		}
		return nil
	})
}

type outboxRow struct {
	orderID  string
	attempts int
}

// drainOutbox also takes the rows that a dead relay left in processing.
func (r *restaurant) drainOutbox(ctx context.Context) error {
	columns := func(row *outboxRow) []any { return []any{&row.orderID, &row.attempts} }
	rows, err := query(ctx, r.db, columns, "SELECT order_id, attempts FROM outbox WHERE state IN ('pending', 'processing') ORDER BY rowid")
	for i := 0; err == nil && i < len(rows); i++ {
		err = r.publish(ctx, rows[i])
	}
	return err
}

// publish may be cut short at any line. The next attempt cannot tell whether
// the job was enqueued, and need not: the key makes a second one a duplicate.
func (r *restaurant) publish(ctx context.Context, row outboxRow) error {
	mark := func(state string) error {
		_, err := r.db.ExecContext(ctx, "UPDATE outbox SET state = ?, attempts = ? WHERE order_id = ? AND state != 'published'",
			state, row.attempts, row.orderID)
		return err
	}
	if row.attempts >= maxAttempts {
		slog.Error("the order may not have reached the kitchen", "order", row.orderID)
		return mark("failed")
	}
	row.attempts++
	if err := mark("processing"); err != nil {
		return err
	}
	if _, err := kitchen.Enqueue(ctx, r.store, ticket{row.orderID}, jobs.Key(row.orderID), jobs.Keep(dedupFor)); err != nil {
		return err
	}
	return mark("published")
}

package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/penstock-gateway/penstock/engine/jobs"
)

type ticket struct {
	Order string `json:"order"`
}

const kitchen = jobs.Queue[ticket]("kitchen")

// cook works through the tickets. One may come twice, so the order moves on
// only from placed, while the waiters are told again in case they were not.
func (r *restaurant) cook(ctx context.Context) error {
	return kitchen.Work(ctx, r.store, jobs.Options{Concurrency: 4}, func(ctx context.Context, job jobs.Job[ticket]) error {
		o, err := r.advance(ctx, job.Value.Order, "placed", "ready")
		if errors.Is(err, sql.ErrNoRows) {
			err = r.db.QueryRowContext(ctx, "SELECT id, branch, dish, state FROM orders WHERE id = ?", job.Value.Order).Scan(o.columns()...)
		}
		if errors.Is(err, sql.ErrNoRows) {
			return jobs.Permanent(errors.New("no such order"))
		} else if err != nil {
			return err
		}
		return r.tellWaiters(ctx, o)
	})
}

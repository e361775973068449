package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
)

type order struct {
	ID     string `json:"id"`
	Branch string `json:"branch"`
	Dish   string `json:"dish"`
	State  string `json:"state"`
}

func (o *order) columns() []any { return []any{&o.ID, &o.Branch, &o.Dish, &o.State} }

func (r *restaurant) placeOrder(w http.ResponseWriter, req *http.Request) error {
	var o order
	if err := readJSON(w, req, &o); err != nil {
		return err
	}
	o.ID, o.Branch, o.State = rand.Text(), req.PathValue("branch"), "placed"
	if err := r.insertOrder(req.Context(), o); err != nil {
		return err
	}
	select {
	case r.ordered <- struct{}{}:
	default:
	}
	return writeJSON(w, http.StatusCreated, o)
}

// insertOrder commits the order and its outbox row together, so no crash can
// leave an order that the kitchen will not hear of.
func (r *restaurant) insertOrder(ctx context.Context, o order) error {
	tx, err := r.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // which does nothing after Commit
	err = tx.QueryRowContext(ctx, "INSERT INTO orders (id, branch, dish) SELECT ?, ?, dish FROM menu WHERE dish = ? RETURNING id",
		o.ID, o.Branch, o.Dish).Scan(&o.ID)
	if errors.Is(err, sql.ErrNoRows) {
		return refusal{http.StatusUnprocessableEntity, "the dish is not on the menu"}
	} else if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO outbox (order_id) VALUES (?)", o.ID); err != nil {
		return err
	}
	return tx.Commit()
}

func (r *restaurant) listOrders(w http.ResponseWriter, req *http.Request) error {
	open, err := query(req.Context(), r.db, (*order).columns,
		"SELECT id, branch, dish, state FROM orders WHERE branch = ? AND state != 'served' ORDER BY rowid", req.PathValue("branch"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, open)
}

// serveOrder runs under the order's lock, so a second waiter is told no only
// after everyone has been told that the first has it.
func (r *restaurant) serveOrder(w http.ResponseWriter, req *http.Request) error {
	o, err := r.advance(req.Context(), req.PathValue("id"), "ready", "served")
	if errors.Is(err, sql.ErrNoRows) {
		return refusal{http.StatusConflict, "no order with this ID is ready"}
	} else if err != nil {
		return err
	}
	if err := r.tellWaiters(req.Context(), o); err != nil {
		slog.Warn("the waiters were not told", "order", o.ID, "error", err)
	}
	return writeJSON(w, http.StatusOK, o)
}

// advance moves an order on, or fails with sql.ErrNoRows if it is in another state.
func (r *restaurant) advance(ctx context.Context, id, from, to string) (o order, err error) {
	err = r.db.QueryRowContext(ctx, "UPDATE orders SET state = ? WHERE id = ? AND state = ? RETURNING id, branch, dish, state",
		to, id, from).Scan(o.columns()...)
	return o, err
}

// Payments adds one row for each idempotency key, whatever crashes and whenever.
// The row and the answer commit in one PostgreSQL transaction.
//
//	go run -C examples/payments . -database postgres://localhost/shop -penstock localhost:6379
//	curl localhost:8080/payments -H 'Idempotency-Key: pay-1' --json '{"amount": 5}'
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/examples/internal/program"
	"github.com/penstock-gateway/penstock/middleware"
	"github.com/penstock-gateway/penstock/middleware/pgxtx"
)

// The lock lets several instances start together.
const schema = `
SELECT pg_advisory_xact_lock(1);
CREATE TABLE IF NOT EXISTS payments (
	id     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	amount bigint NOT NULL,
	key    text NOT NULL
)`

func main() {
	database := flag.String("database", "", "`URL` of the PostgreSQL database")
	address := flag.String("penstock", "127.0.0.1:6379", "`address` of the Penstock server")
	program.Main(func(ctx context.Context, listener net.Listener) error { return run(ctx, listener, *database, *address) })
}

func run(ctx context.Context, listener net.Listener, database, address string) error {
	if database == "" {
		return errors.New("give the URL of a PostgreSQL database with -database")
	}
	pool, err := pgxpool.New(ctx, database)
	if err != nil {
		return fmt.Errorf("-database: %w", err)
	}
	defer pool.Close()
	db := pgxtx.New(pool, "payments")
	if err := createTables(ctx, pool, db); err != nil {
		return fmt.Errorf("-database: %w", err)
	}

	// Payments go on without Penstock, so the start does not wait long for it.
	brief, cancel := context.WithTimeout(ctx, 250*time.Millisecond)
	defer cancel()
	store, err := penstock.Dial(brief, address)
	if err != nil {
		return fmt.Errorf("-penstock: %w", err)
	}
	defer store.Close()

	once := middleware.IdempotencyWith(store, middleware.IdempotencyOptions{Database: db})
	mux := http.NewServeMux()
	mux.Handle("POST /payments", once(http.HandlerFunc(pay)))
	return program.Serve(ctx, listener, mux)
}

func createTables(ctx context.Context, pool *pgxpool.Pool, db *middleware.Database) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if _, err := pool.Exec(ctx, schema); err != nil {
		return err
	}
	return db.CreateTable(ctx)
}

func pay(w http.ResponseWriter, r *http.Request) {
	var payment struct {
		ID     int64 `json:"id"`
		Amount int64 `json:"amount"`
	}
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&payment); err != nil || payment.Amount <= 0 {
		http.Error(w, `send a positive whole amount, as in {"amount": 5}`, http.StatusBadRequest)
		return
	}
	ctx := r.Context()
	err := pgxtx.From(ctx).QueryRow(ctx, "INSERT INTO payments (amount, key) VALUES ($1, $2) RETURNING id",
		payment.Amount, middleware.IdempotencyKey(ctx)).Scan(&payment.ID)
	if err != nil {
		slog.Error("the payment failed", "error", err)
		w.Header().Set("Retry-After", "1")
		http.Error(w, "the payment was not made; retry with the same key", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(payment)
}

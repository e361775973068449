//go:build unix

package pgxtx_test

import (
	"database/sql"
	"log"
	"net/http"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
	"github.com/penstock-gateway/penstock/middleware/pgxtx"
	"github.com/penstock-gateway/penstock/middleware/sqltx"
)

// These tests hold the Go examples of docs/guides/transactions.md, word for word.

func TestGuideWithPgx(t *testing.T) {
	r := &rig{TB: t, pg: testkit.StartPostgres(t)}
	r.pg.Query("CREATE TABLE payments (amount int)")
	ctx, store, mux := t.Context(), newStore(t), http.NewServeMux()
	pool := testkit.Must(pgxpool.New(ctx, r.pg.URL))
	t.Cleanup(pool.Close)

	db := pgxtx.New(pool, "payments")
	if err := db.CreateTable(ctx); err != nil {
		log.Fatal(err)
	}
	once := middleware.IdempotencyWith(store, middleware.IdempotencyOptions{Database: db})

	mux.Handle("POST /payments", once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		_, err := pgxtx.From(ctx).Exec(ctx, "INSERT INTO payments (amount) VALUES (5)")
		if err != nil {
			http.Error(w, "not paid", http.StatusInternalServerError)
			return
		}
		w.WriteHeader(http.StatusCreated)
	})))

	r.is(post(mux, "k", ""), "201")
	r.is(post(mux, "k", ""), "replay 201")
	r.is(r.pg.Query("SELECT sum(amount) FROM payments"), "5")
}

func TestGuideWithOptions(t *testing.T) {
	r := &rig{TB: t, pg: testkit.StartPostgres(t), store: newStore(t)}
	r.pg.Query("CREATE SCHEMA billing; CREATE TABLE payments (id serial, key text)")
	pool := testkit.Must(sql.Open("pgx", r.pg.URL))
	defer pool.Close()

	db := sqltx.NewWith(pool, "payments", sqltx.Options{Isolation: sql.LevelSerializable, Schema: "billing"})

	created := make(chan error)
	for range 4 { // as instances that start together
		go func() { created <- db.CreateTable(t.Context()) }()
	}
	testkit.NoError(t, <-created, <-created, <-created, <-created)
	r.is(post(r.wrap(options{Database: db}, r.pay), "k", ""), "201")
	r.is(r.pg.Query("SELECT service FROM billing.penstock_idempotency"), "payments")
}

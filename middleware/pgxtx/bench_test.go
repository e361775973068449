//go:build unix

package pgxtx_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
	"github.com/penstock-gateway/penstock/middleware"
	"github.com/penstock-gateway/penstock/middleware/pgxtx"
	"github.com/penstock-gateway/penstock/middleware/sqltx"
)

const (
	connections   = 16
	insertPayment = "INSERT INTO payments (amount) VALUES ($1) RETURNING id"
)

// BenchmarkAgainstBareTransaction compares a handler behind the middleware with
// the same one in a transaction of its own. Both are served over HTTP, and both
// PostgreSQL and the Penstock server sync to disk. Run it with -benchtime 3x.
func BenchmarkAgainstBareTransaction(b *testing.B) {
	pg := testkit.StartPostgres(b, "fsync=on", "shared_buffers=128MB")
	pg.Query("CREATE TABLE payments (id bigserial PRIMARY KEY, amount bigint NOT NULL)")
	store := testkit.Must(penstock.Dial(b.Context(), testkit.Serve(b, "--data", b.TempDir()).RESP))
	defer store.Close()

	b.Run("pgx", func(b *testing.B) {
		pool := testkit.Must(pgxpool.New(b.Context(), pg.URL+"&pool_max_conns=16"))
		defer pool.Close()
		compare(b, store, pgxtx.New(pool, "pgx"), func(ctx context.Context, amount int64) (id int64, err error) {
			err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return tx.QueryRow(ctx, insertPayment, amount).Scan(&id) })
			return id, err
		}, func(ctx context.Context, amount int64) (id int64, err error) {
			err = pgxtx.From(ctx).QueryRow(ctx, insertPayment, amount).Scan(&id)
			return id, err
		})
	})
	b.Run("sql", func(b *testing.B) {
		pool := testkit.Must(sql.Open("pgx", pg.URL))
		defer pool.Close()
		pool.SetMaxOpenConns(connections)
		pool.SetMaxIdleConns(connections)
		compare(b, store, sqltx.New(pool, "sql"), func(ctx context.Context, amount int64) (id int64, err error) {
			tx, err := pool.BeginTx(ctx, nil)
			if err != nil {
				return 0, err
			}
			if err := tx.QueryRowContext(ctx, insertPayment, amount).Scan(&id); err != nil {
				_ = tx.Rollback()
				return 0, err
			}
			return id, tx.Commit()
		}, func(ctx context.Context, amount int64) (id int64, err error) {
			err = sqltx.From(ctx).QueryRowContext(ctx, insertPayment, amount).Scan(&id)
			return id, err
		})
	})
}

// A payer records a payment and returns its ID.
type payer func(ctx context.Context, amount int64) (int64, error)

func (pay payer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var payment struct{ ID, Amount int64 }
	err := json.NewDecoder(r.Body).Decode(&payment)
	if err == nil {
		payment.ID, err = pay(r.Context(), payment.Amount)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_ = json.NewEncoder(w).Encode(payment)
}

// compare gives each side a second in turn, so that both meet the same machine.
func compare(b *testing.B, store *penstock.Client, db *middleware.Database, bare, joined payer) {
	testkit.NoError(b, db.CreateTable(b.Context()))
	once := middleware.IdempotencyWith(store, options{Database: db})(joined)
	load(b, once, connections, 300*time.Millisecond) // opens the connections
	for _, clients := range []int{1, connections} {
		b.Run(fmt.Sprint("clients=", clients), func(b *testing.B) {
			var bareRate, onceRate float64
			for b.Loop() {
				bareRate += load(b, bare, clients, time.Second)
				onceRate += load(b, once, clients, time.Second)
			}
			b.ReportMetric(bareRate/float64(b.N), "bare/s")
			b.ReportMetric(onceRate/float64(b.N), "once/s")
			b.ReportMetric(onceRate/bareRate, "ratio")
		})
	}
}

func load(b *testing.B, h http.Handler, clients int, d time.Duration) (rate float64) {
	server := httptest.NewServer(h)
	defer server.Close()
	server.Client().Transport.(*http.Transport).MaxIdleConnsPerHost = clients
	var paid atomic.Int64
	var running sync.WaitGroup
	began := time.Now()
	for range clients {
		running.Go(func() {
			for time.Since(began) < d {
				req, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, server.URL, strings.NewReader(`{"amount": 5}`))
				req.Header.Set("Idempotency-Key", rand.Text())
				res := testkit.Must(server.Client().Do(req))
				body, _ := io.ReadAll(res.Body)
				_ = res.Body.Close()
				if res.StatusCode != http.StatusCreated {
					b.Errorf("got %d %s", res.StatusCode, body)
					return
				}
				paid.Add(1)
			}
		})
	}
	running.Wait()
	return float64(paid.Load()) / time.Since(began).Seconds()
}

// Package pgxtx commits idempotency records in the handler's own PostgreSQL
// transaction, through pgx. It is a module of its own, so that only its users download pgx.
//
//	db := pgxtx.New(pool, "payments")
//	once := middleware.IdempotencyWith(store, middleware.IdempotencyOptions{Database: db})
//
// The handler writes through [From]. The middleware's statements travel with
// BEGIN and COMMIT, in the pool's own query mode.
package pgxtx

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/penstock-gateway/penstock/internal/httpx/txtable"
	"github.com/penstock-gateway/penstock/middleware"
)

// Options configure [NewWith].
type Options struct {
	Isolation pgx.TxIsoLevel // empty means the database's default
	Schema    string         // of the table; empty means the search path
}

// New returns a value for [middleware.IdempotencyOptions.Database]. All
// instances of a service give the same name, and services that share the table
// give different ones. It panics unless the name has 1 to 128 bytes.
func New(pool *pgxpool.Pool, service string) *middleware.Database {
	return NewWith(pool, service, Options{})
}

// NewWith is [New] with options.
func NewWith(pool *pgxpool.Pool, service string, opts Options) *middleware.Database {
	if pool == nil {
		panic("pgxtx: the pool is nil")
	}
	return (*middleware.Database)(txtable.New(driver{pool, opts.Isolation}, service, opts.Schema))
}

// From returns the transaction of the request that ctx belongs to. Every request
// with one of the middleware's Methods has one, with or without a key. It panics for any other.
//
// The middleware ends the transaction, so Commit and Rollback return an error,
// and after Rollback nothing commits. Begin makes a savepoint, which the handler does end.
func From(ctx context.Context) pgx.Tx {
	t := txtable.From[*transaction](ctx)
	return watched{t, t.tx}
}

type driver struct {
	pool      *pgxpool.Pool
	isolation pgx.TxIsoLevel
}

func (d driver) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	conn, err := d.pool.Acquire(ctx)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", txtable.ErrNoConnection, err)
	}
	return conn, nil
}

func (d driver) Run(ctx context.Context, s txtable.Statement) error {
	conn, err := d.acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	return conn.SendBatch(ctx, queue(new(pgx.Batch), s)).Close()
}

func (d driver) Begin(ctx context.Context, failures *txtable.Failures, first ...txtable.Statement) (txtable.DriverTx, error) {
	conn, err := d.acquire(ctx)
	if err != nil {
		return nil, err
	}
	batch := new(pgx.Batch)
	batch.BeginTx(pgx.TxOptions{IsoLevel: d.isolation})
	results := conn.SendBatch(ctx, queue(batch, first...))
	t := &transaction{conn: conn, tx: results.Tx(), failures: failures}
	if err := results.Close(); err != nil {
		t.Rollback(ctx)
		return nil, err
	}
	return t, nil
}

type transaction struct {
	conn     *pgxpool.Conn
	tx       pgx.Tx
	failures *txtable.Failures
	ended    atomic.Bool
}

func (t *transaction) Run(ctx context.Context, s txtable.Statement) error {
	t.ended.Store(true) // the middleware's statements follow the handler's
	return t.conn.SendBatch(ctx, queue(new(pgx.Batch), s)).Close()
}

func (t *transaction) Commit(ctx context.Context, last txtable.Statement) error {
	t.ended.Store(true)
	defer t.Rollback(ctx)
	return t.conn.SendBatch(ctx, queue(new(pgx.Batch), last, txtable.Statement{SQL: "COMMIT"})).Close()
}

func (t *transaction) Rollback(ctx context.Context) {
	t.ended.Store(true)
	if t.conn.Conn().PgConn().TxStatus() != 'I' {
		_ = t.tx.Rollback(ctx) // which closes the connection if it fails
	}
	t.conn.Release()
}

func queue(batch *pgx.Batch, statements ...txtable.Statement) *pgx.Batch {
	for _, s := range statements {
		queued := batch.Queue(s.SQL, s.Args...)
		if s.Each == nil {
			continue
		}
		queued.Query(func(rows pgx.Rows) error {
			for rows.Next() {
				if err := s.Each(rows); err != nil {
					return err
				}
			}
			return rows.Err()
		})
	}
	return batch
}

// Package sqltx commits idempotency records in the handler's own PostgreSQL
// transaction, through database/sql.
//
//	db := sqltx.New(pool, "payments")
//	once := middleware.IdempotencyWith(store, middleware.IdempotencyOptions{Database: db})
//
// The handler writes through [From]. The driver's errors must have a SQLState
// method, as those of pgx and lib/pq do.
package sqltx

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"

	"github.com/penstock-gateway/penstock/internal/httpx/txtable"
	"github.com/penstock-gateway/penstock/middleware"
)

// Options configure [NewWith].
type Options struct {
	Isolation sql.IsolationLevel // zero means the database's default
	Schema    string             // of the table; empty means the search path
}

// New returns a value for [middleware.IdempotencyOptions.Database]. All
// instances of a service give the same name, and services that share the table
// give different ones. It panics unless the name has 1 to 128 bytes.
func New(pool *sql.DB, service string) *middleware.Database { return NewWith(pool, service, Options{}) }

// NewWith is [New] with options.
func NewWith(pool *sql.DB, service string, opts Options) *middleware.Database {
	if pool == nil {
		panic("sqltx: the pool is nil")
	}
	return (*middleware.Database)(txtable.New(driver{pool, opts.Isolation}, service, opts.Schema))
}

// A Tx is a [sql.Tx] without Commit and Rollback, which are the middleware's.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
	PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
}

// From returns the transaction of the request that ctx belongs to. Every request
// with one of the middleware's Methods has one, with or without a key. It panics for any other.
func From(ctx context.Context) Tx { return watched{txtable.From[*transaction](ctx)} }

// watched notes the errors of the handler's statements.
type watched struct{ t *transaction }

func (w watched) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	result, err := w.t.tx.ExecContext(ctx, query, args...)
	return result, w.t.failures.Note(err)
}

func (w watched) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := w.t.tx.QueryContext(ctx, query, args...)
	if err == nil {
		w.t.failures.Watch(rows)
	}
	return rows, w.t.failures.Note(err)
}

func (w watched) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row := w.t.tx.QueryRowContext(ctx, query, args...)
	_ = w.t.failures.Note(row.Err())
	return row
}

func (w watched) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	stmt, err := w.t.tx.PrepareContext(ctx, query)
	return stmt, w.t.failures.Note(err)
}

type driver struct {
	pool      *sql.DB
	isolation sql.IsolationLevel
}

func (d driver) Run(ctx context.Context, s txtable.Statement) error {
	conn, err := d.pool.Conn(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", txtable.ErrNoConnection, err)
	}
	defer conn.Close()
	return run(ctx, conn, s)
}

func (d driver) Begin(ctx context.Context, failures *txtable.Failures, first ...txtable.Statement) (txtable.DriverTx, error) {
	// The context of BeginTx lasts as long as the transaction, and is what bounds its end.
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	tx, err := d.pool.BeginTx(life, &sql.TxOptions{Isolation: d.isolation})
	if !stop() || err != nil {
		cancel()
		return nil, fmt.Errorf("%w: %w", txtable.ErrNoConnection, cmp.Or(ctx.Err(), err))
	}
	t := &transaction{tx: tx, cancel: cancel, failures: failures}
	for _, s := range first {
		if err := t.Run(ctx, s); err != nil {
			t.Rollback(ctx)
			return nil, err
		}
	}
	return t, nil
}

type transaction struct {
	tx       *sql.Tx
	cancel   context.CancelFunc
	failures *txtable.Failures
}

func (t *transaction) Run(ctx context.Context, s txtable.Statement) error { return run(ctx, t.tx, s) }

func (t *transaction) Commit(ctx context.Context, last txtable.Statement) error {
	if err := t.Run(ctx, last); err != nil {
		t.Rollback(ctx)
		return err
	}
	return t.end(ctx, t.tx.Commit)
}

func (t *transaction) Rollback(ctx context.Context) { _ = t.end(ctx, t.tx.Rollback) }

func (t *transaction) end(ctx context.Context, end func() error) error {
	defer t.cancel()
	defer context.AfterFunc(ctx, t.cancel)()
	return end()
}

func run(ctx context.Context, on Tx, s txtable.Statement) error {
	if s.Each == nil {
		_, err := on.ExecContext(ctx, s.SQL, s.Args...)
		return err
	}
	rows, err := on.QueryContext(ctx, s.SQL, s.Args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := s.Each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

package txtable

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

var (
	savepoint = Statement{SQL: "SAVEPOINT penstock"}
	undo      = Statement{SQL: "ROLLBACK TO SAVEPOINT penstock"}
	probe     = Statement{SQL: "SELECT 1"}
)

// A Tx is the transaction of one request.
type Tx struct {
	Failures

	driver DriverTx
	table  *Table
	id     []byte // nil for a request without a key
	xid    int64
	over   bool
}

type txKey struct{}

// With returns a context that carries tx.
func With(ctx context.Context, tx *Tx) context.Context { return context.WithValue(ctx, txKey{}, tx) }

// Within reports whether ctx carries a transaction of t.
func (t *Table) Within(ctx context.Context) bool {
	tx, ok := ctx.Value(txKey{}).(*Tx)
	return ok && tx.table == t
}

// From returns the driver's transaction that ctx carries. It panics without one of type T.
func From[T DriverTx](ctx context.Context) T {
	if tx, ok := ctx.Value(txKey{}).(*Tx); ok {
		if own, ok := tx.driver.(T); ok {
			return own
		}
	}
	panic("penstock: the request has no transaction of this driver: set IdempotencyOptions.Database, and list the request's method in Methods")
}

// Begin starts a transaction for a request without a key.
func (t *Table) Begin(ctx context.Context) (*Tx, error) {
	_, err := t.locate(ctx)
	if err != nil {
		return nil, err
	}
	tx := &Tx{table: t}
	if tx.driver, err = t.driver.Begin(ctx, &tx.Failures); err != nil {
		return nil, err
	}
	return tx, nil
}

// Claim returns a transaction that owns key, or else the key's row. It returns
// neither while another transaction owns the key.
func (t *Table) Claim(ctx context.Context, key string, retention time.Duration) (*Tx, *Row, error) {
	at, err := t.locate(ctx)
	if err != nil {
		return nil, nil, err
	}
	for {
		tx := &Tx{table: t, id: t.id(key)}
		tx.driver, err = t.driver.Begin(ctx, &tx.Failures, Statement{
			SQL: at.sql["claim"], Args: []any{tx.id, at.lockKey(tx.id), retention.Milliseconds()},
			Each: func(row Scanner) error { return row.Scan(&tx.xid) },
		}, savepoint)
		switch {
		case err == nil && tx.xid != 0:
			return tx, nil, nil
		case err == nil:
			tx.Rollback(ctx)
		case !isConflict(err): // a conflict is a row that is newer than the snapshot
			return nil, nil, err
		}
		row, err := t.lookup(ctx, key)
		if row == nil || row.Left > 0 {
			return nil, row, err
		}
		if err := t.run(ctx, "expire", nil, tx.id); err != nil && !isConflict(err) {
			return nil, nil, err
		}
	}
}

// Sound reports false if a statement has failed for what may be a passing reason.
func (tx *Tx) Sound(ctx context.Context) (bool, error) {
	err := tx.driver.Run(ctx, probe)
	if sqlState(err) == inFailedTransaction {
		return tx.blamesRequest(), nil
	}
	return err == nil, err
}

// Undo takes back the handler's writes, and keeps the key. It may fail with [ErrEnded].
func (tx *Tx) Undo(ctx context.Context) error {
	err := tx.driver.Run(ctx, undo)
	if state := sqlState(err); state == noTransaction || state == noSavepoint {
		return fmt.Errorf("%w: %w", ErrEnded, err)
	}
	if err == nil {
		tx.rolledBack.Store(false)
	}
	return err
}

// Rollback ends the transaction, unless it is over. If it fails, so does the
// connection, which has the same effect.
func (tx *Tx) Rollback(ctx context.Context) {
	if !tx.over {
		tx.over = true
		tx.driver.Rollback(ctx)
	}
}

// Commit ends the transaction, and saves row in it unless the request has no
// key. An error leaves the outcome open, unless it is [Refused].
func (tx *Tx) Commit(ctx context.Context, row *Row) error {
	if tx.rolledBack.Load() {
		tx.Rollback(ctx)
		return errRefusedEnd
	}
	last := savepoint // which fails, as a bare COMMIT would not, if the transaction has failed or ended
	if tx.id != nil {
		last = Statement{SQL: tx.table.found.Load().sql["save"], Args: tx.table.saving(row, tx.id, tx.xid)}
	}
	tx.over = true
	err := tx.driver.Commit(ctx, last)
	switch sqlState(err) {
	case notNullViolation, noTransaction:
		return fmt.Errorf("%w: %w", ErrEnded, err)
	case inFailedTransaction:
		return fmt.Errorf("the handler went on after a failed statement: %w", errors.Join(tx.latest(), err))
	}
	return err
}

// saving returns the arguments of save. An xid of zero stands for any transaction.
func (t *Table) saving(row *Row, id []byte, xid int64) []any {
	const maxPath = 256
	return []any{
		id, xid, row.Left.Milliseconds(), t.service, row.Key, row.Fingerprint, row.Credential,
		row.Method, strings.ToValidUTF8(row.Path[:min(len(row.Path), maxPath)], "?"), row.Response,
	}
}

// Hold saves a row without a response, after the transaction that owned its key is gone.
func (t *Table) Hold(ctx context.Context, row *Row) error {
	return t.run(ctx, "save", nil, t.saving(row, t.id(row.Key), 0)...)
}

// Lift removes the row that holds key, which has been freed in the store. A row
// that the store has not been given stays, since that verdict was on an earlier attempt.
func (t *Table) Lift(ctx context.Context, key string) error {
	return t.run(ctx, "lift", nil, t.id(key))
}

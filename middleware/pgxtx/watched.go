package pgxtx

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// watched is the handler's view of a transaction, or of a savepoint in it. It
// notes the errors of the handler's statements.
type watched struct {
	t  *transaction
	tx pgx.Tx
}

// live returns a closed transaction once the request is over, since the
// connection may then be another request's.
func (w watched) live() pgx.Tx {
	if !w.t.ended.Load() {
		return w.tx
	}
	var batch pgx.Batch
	batch.BeginTx(pgx.TxOptions{})
	return pgx.FailedBatchResults(&batch, pgx.ErrTxClosed).Tx()
}

func (w watched) note(err error) error { return w.t.failures.Note(err) }

func (w watched) Begin(ctx context.Context) (pgx.Tx, error) {
	savepoint, err := w.live().Begin(ctx)
	if err != nil {
		return nil, w.note(err)
	}
	return watched{w.t, savepoint}, nil
}

func (w watched) Commit(ctx context.Context) error {
	if w.tx == w.t.tx {
		return w.t.failures.RefuseEnd(false)
	}
	return w.note(w.live().Commit(ctx))
}

func (w watched) Rollback(ctx context.Context) error {
	if w.tx == w.t.tx {
		return w.t.failures.RefuseEnd(true)
	}
	return w.note(w.live().Rollback(ctx))
}

func (w watched) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	tag, err := w.live().Exec(ctx, sql, args...)
	return tag, w.note(err)
}

func (w watched) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	rows, err := w.live().Query(ctx, sql, args...)
	w.t.failures.Watch(rows)
	return rows, err
}

func (w watched) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return watchedRow{w, w.live().QueryRow(ctx, sql, args...)}
}

func (w watched) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	return watchedBatch{w, w.live().SendBatch(ctx, batch)}
}

func (w watched) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error) {
	n, err := w.live().CopyFrom(ctx, table, columns, rows)
	return n, w.note(err)
}

func (w watched) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	description, err := w.live().Prepare(ctx, name, sql)
	return description, w.note(err)
}

func (w watched) LargeObjects() pgx.LargeObjects { return w.live().LargeObjects() }

func (w watched) Conn() *pgx.Conn { return w.live().Conn() }

type watchedRow struct {
	w   watched
	row pgx.Row
}

func (r watchedRow) Scan(into ...any) error { return r.w.note(r.row.Scan(into...)) }

type watchedBatch struct {
	w watched
	pgx.BatchResults
}

func (b watchedBatch) Close() error { return b.w.note(b.BatchResults.Close()) }

package middleware

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/retry"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/httpx/txtable"
)

// A Database is a PostgreSQL database in which a handler's writes and its answer
// commit together. The packages sqltx and pgxtx make one.
type Database txtable.Table

// CreateTable creates the table penstock_idempotency, unless it exists.
// Several instances may call it at once.
func (d *Database) CreateTable(ctx context.Context) error { return (*txtable.Table)(d).Create(ctx) }

// KeepWrites makes a 4xx commit the handler's writes, as a success does, and
// be stored with them. It is for a refusal that must leave a trace, such as a
// declined card. Without [IdempotencyOptions.Database] it does nothing.
func KeepWrites(ctx context.Context) {
	if a := attemptOf(ctx); a != nil {
		a.keepWrites.Store(true)
	}
}

// useDatabase starts the background work of the option Database, if that is set.
func (m *idempotency) useDatabase() (err error) {
	if m.Database == nil {
		return nil
	}
	m.table = (*txtable.Table)(m.Database)
	m.mirror, err = m.table.Mirror(m.store, m.Timeout, func(err error) {
		m.reporter.log(context.Background(), Event{Middleware: KindIdempotency, Outcome: IdempotencyError, Err: err})
	})
	return err
}

// A transaction is a request whose record is in the handler's database.
type transaction struct {
	attempt
	req core.Request
	tx  *txtable.Tx // set once the key is owned

	after retry.Aftermath

	// covered is set under outer middleware that has claimed the same key in
	// the store, and that will end the claim.
	covered bool
}

// transact is what serve does with a [Database].
func (op *operation) transact(w http.ResponseWriter, r *http.Request, next http.Handler, covered bool) {
	t := &transaction{attempt: attempt{operation: op, asked: r.Header}, covered: covered}
	claim, err := t.open(w, r)
	if t.tx != nil {
		t.run(w, r, next)
		return
	}
	markUnused(op.ctx)
	t.leaveNoTrace()
	var fromStore storeError
	switch {
	case err == nil:
		op.answer(w, r, claim)
	case errors.Is(err, context.Canceled):
		op.refuse(w, IdempotencyCancelled, problem.FromStore(err))
	case errors.As(err, &fromStore):
		op.report(IdempotencyError, err)
		problem.FromStore(fromStore.error).Write(w)
	default:
		op.report(IdempotencyError, err)
		txtable.Problem(err).Write(w)
	}
}

// A storeError is a refusal by the store, as opposed to the database.
type storeError struct{ error }

// leaveNoTrace keeps outer middleware from storing an answer that the table does not have.
func (t *transaction) leaveNoTrace() {
	if t.covered {
		attemptOf(t.ctx).notRun.Store(true)
	}
}

// open begins the transaction, or returns what the request gets instead.
func (t *transaction) open(w http.ResponseWriter, r *http.Request) (claim core.Claim, err error) {
	if t.key == "" {
		return claim, t.call(func(ctx context.Context) (err error) { t.tx, err = t.table.Begin(ctx); return err })
	}
	t.req = t.request(w, r)
	t.req.Wait, t.req.Database, t.req.Credential = 0, t.table.Service(), t.credential(r)
	if claim, err = t.try(r); err != nil || claim.State != core.Pending || t.Wait == 0 {
		return claim, err
	}

	ctx, cancel := context.WithTimeout(r.Context(), t.Wait)
	defer cancel()
	if leave, err := t.table.Turn(ctx, t.storeKey); err == nil {
		defer leave()
	}
	poll(ctx, func() bool {
		claim, err = t.try(r)
		return err != nil || claim.State != core.Pending
	})
	if claim.State == core.Pending && errors.Is(r.Context().Err(), context.Canceled) {
		err = context.Canceled
	}
	return claim, err
}

// poll calls done, with growing pauses, until it reports true or ctx ends.
func poll(ctx context.Context, done func() bool) {
	for pause := 5 * time.Millisecond; ctx.Err() == nil && !done(); pause = min(2*pause, 100*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// try claims the key without waiting for another owner.
func (t *transaction) try(r *http.Request) (core.Claim, error) {
	ctx, cancel := context.WithTimeout(t.ctx, t.Timeout)
	defer cancel()
	tx, row, err := t.table.Claim(ctx, t.storeKey, t.req.Retention)
	freed := false
	if tx == nil && err == nil && (row == nil || row.Response == nil) {
		// The store knows what an owner was asked for, that it is alive, and how an unknown outcome was settled.
		seen, _ := t.askStore(r, true)
		switch seen.State {
		case core.Pending, core.Completed, core.Conflict, core.OtherCredentials:
			return seen, nil
		}
		if row == nil {
			tx, row, err = t.evict()
		} else if freed = seen.Attempt > 0; freed { // a store that has merely lost the record has no number
			tx, row, err = t.lift()
		}
	}
	switch {
	case row != nil:
		if !freed {
			t.mirror.Publish(row, 0)
		}
		return row.Answer(t.req), nil
	case tx == nil:
		return core.Claim{State: core.Pending}, err
	}

	claim, err := t.askStore(r, false)
	if problem.IsOutage(err) || errors.Is(err, core.ErrFull) {
		t.report(IdempotencyStoreSkipped, err)
	} else if err != nil {
		t.rollback(tx)
		return claim, storeError{err}
	} else if claim.State != core.Acquired && !t.covered {
		t.rollback(tx)
		return claim, nil
	}
	t.tx, t.token, t.number = tx, claim.Token, max(claim.Attempt, 1)
	return core.Claim{State: core.Acquired}, nil
}

// evict claims the key if its owner has stalled.
func (t *transaction) evict() (tx *txtable.Tx, row *txtable.Row, err error) {
	ctx, cancel := context.WithTimeout(t.ctx, t.Timeout)
	defer cancel()
	if evicted, err := t.table.Evict(ctx, t.storeKey, t.Lock); !evicted {
		return nil, nil, err
	}
	poll(ctx, func() bool { // a session takes a moment to end
		tx, row, err = t.table.Claim(ctx, t.storeKey, t.req.Retention)
		return tx != nil || row != nil || err != nil
	})
	return tx, row, err
}

func (t *transaction) askStore(r *http.Request, peek bool) (claim core.Claim, err error) {
	if t.covered {
		return claim, nil
	}
	req := t.req
	req.Peek = peek
	err = t.mirror.Call(t.ctx, func(ctx context.Context) (err error) { claim, err = t.ask(ctx, r, &req); return err })
	return claim, err
}

func (t *transaction) rollback(tx *txtable.Tx) {
	ctx, cancel := context.WithTimeout(t.ctx, t.Timeout)
	defer cancel()
	tx.Rollback(ctx)
}

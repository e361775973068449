// Package txtable keeps idempotency records in a PostgreSQL table, in the
// transaction of the handler that they answer for. It links no driver.
// docs/reference/transaction-protocol.md has the protocol.
package txtable

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/replay"
)

// A Statement is SQL with its arguments. Each, if set, reads one row of the result.
type Statement struct {
	SQL  string
	Args []any
	Each func(row Scanner) error
}

// A Scanner is the current row of a result.
type Scanner interface{ Scan(into ...any) error }

// A Driver is a pool of connections. Its contexts bound only the call that they are passed to.
type Driver interface {
	// Run runs a statement outside any transaction.
	Run(ctx context.Context, s Statement) error

	// Begin starts a transaction with some statements, and rolls back if one
	// fails. It tells failures of every error that the handler's statements meet.
	Begin(ctx context.Context, failures *Failures, first ...Statement) (DriverTx, error)
}

// A DriverTx is an open transaction. Commit and Rollback always give its connection back.
type DriverTx interface {
	Run(ctx context.Context, s Statement) error
	Commit(ctx context.Context, last Statement) error
	Rollback(ctx context.Context)
}

// A Table is one service's share of the table.
type Table struct {
	driver          Driver
	service, schema string
	found           atomic.Pointer[location]

	mirror  atomic.Pointer[Mirror]
	waiters turns
}

// A location is the table as the database knows it.
type location struct {
	oid int64
	sql map[string]string // by name, with the table's qualified name filled in
}

// New asks the database nothing. It panics on a wrong service name.
func New(driver Driver, service, schema string) *Table {
	if service == "" || len(service) > 128 || !utf8.ValidString(service) || strings.ContainsRune(service, 0) {
		panic(&core.InvalidError{Field: "service", Reason: "must be 1 to 128 bytes of text"})
	}
	return &Table{driver: driver, service: service, schema: schema}
}

// Create creates the table and its index, unless they exist.
func (t *Table) Create(ctx context.Context) error {
	// CREATE INDEX would wait for every open transaction, even with nothing to do.
	if _, err := t.locate(ctx); !errors.Is(err, ErrNoTable) {
		return err
	}
	sql := statementsFor(tableName(t.schema))
	tx, err := t.driver.Begin(ctx, new(Failures), Statement{SQL: sql["lock_schema"]})
	if err == nil {
		if err = tx.Run(ctx, Statement{SQL: sql["create"]}); err != nil {
			tx.Rollback(ctx)
		} else {
			err = tx.Commit(ctx, Statement{SQL: sql["index"]})
		}
	}
	if err != nil {
		return fmt.Errorf("penstock: creating the table %s: %w", tableName(t.schema), err)
	}
	return nil
}

func (t *Table) locate(ctx context.Context) (*location, error) {
	if at := t.found.Load(); at != nil {
		return at, nil
	}
	var name string
	var oid int64
	err := t.driver.Run(ctx, Statement{
		SQL: statements["find"], Args: []any{tableName(t.schema)},
		Each: func(row Scanner) error { return row.Scan(&name, &oid) },
	})
	if err != nil {
		return nil, err
	}
	if name == "" {
		return nil, ErrNoTable
	}
	at := &location{oid: oid, sql: statementsFor(name)}
	t.found.Store(at)
	return at, nil
}

// run runs a named statement outside any transaction.
func (t *Table) run(ctx context.Context, name string, each func(Scanner) error, args ...any) error {
	at, err := t.locate(ctx)
	if err != nil {
		return err
	}
	return t.driver.Run(ctx, Statement{SQL: at.sql[name], Args: args, Each: each})
}

func (t *Table) id(key string) []byte {
	sum := sha256.Sum256([]byte(t.service + "\x00" + key))
	return sum[:]
}

func (t *Table) heartbeatID(key string) []byte { return append(t.id(key), 0) }

func (at *location) lockKey(id []byte) int64 { return int64(binary.BigEndian.Uint64(id)) ^ at.oid }

// A Row is a committed record. Its Key is empty if a handler has committed the bare claim.
type Row struct {
	Key, Fingerprint, Credential, Method, Path string

	Response []byte        // nil if the outcome is unknown
	Left     time.Duration // until it expires
}

func scanRow(from Scanner) (*Row, error) {
	var r Row
	var millis int64
	err := from.Scan(&r.Key, &r.Fingerprint, &r.Credential, &r.Method, &r.Path, &r.Response, &millis)
	r.Left = time.Duration(millis) * time.Millisecond
	return &r, err
}

// Answer returns what req gets from the row.
func (r *Row) Answer(req core.Request) core.Claim {
	if r.Key == "" {
		return core.Claim{State: core.Unknown}
	}
	record := replay.Record{Phase: replay.Done, Fingerprint: []byte(r.Fingerprint), Credential: []byte(r.Credential)}
	if r.Response == nil {
		record.Phase = replay.Abandoned
	}
	state := replay.Peek(record, replay.Request{Fingerprint: []byte(req.Fingerprint), Credential: []byte(req.Credential)}, 0)
	return core.Claim{State: state, Result: r.Response}
}

func (t *Table) lookup(ctx context.Context, key string) (row *Row, err error) {
	err = t.run(ctx, "lookup", func(from Scanner) (err error) { row, err = scanRow(from); return err }, t.id(key))
	if err != nil {
		return nil, err
	}
	return row, nil
}

// Keep makes the row of key last at least so long, and returns it if there is
// one. It is for requests that a limit has refused, and so takes turns: a flood
// of them uses one connection.
func (t *Table) Keep(ctx context.Context, key string, d time.Duration) (*Row, error) {
	leave, err := t.Turn(ctx, "")
	if err != nil {
		return nil, err
	}
	defer leave()
	if err := t.run(ctx, "keep", nil, t.id(key), d.Milliseconds()); err != nil {
		return nil, err
	}
	row, err := t.lookup(ctx, key)
	if row == nil || row.Left <= 0 {
		return nil, err
	}
	return row, nil
}

// Heartbeat protects the owner of key from [Table.Evict] for a time.
func (t *Table) Heartbeat(ctx context.Context, key string, d time.Duration) error {
	return t.run(ctx, "heartbeat", nil, t.heartbeatID(key), d.Milliseconds())
}

// Evict ends the session that owns key, if it has been silent for so long and has no heartbeat.
func (t *Table) Evict(ctx context.Context, key string, silence time.Duration) (evicted bool, err error) {
	at, err := t.locate(ctx)
	if err != nil {
		return false, err
	}
	err = t.run(ctx, "evict", func(row Scanner) error { return row.Scan(&evicted) },
		at.lockKey(t.id(key)), silence.Milliseconds(), t.heartbeatID(key))
	return evicted, err
}

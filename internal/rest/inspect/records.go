package inspect

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A Record is the state of an idempotency key.
type Record struct {
	Key string
	Scope

	State                       core.ClaimState
	Attempt                     int64
	AttemptID                   core.Token
	Method, Path                string
	Retry                       bool
	Database                    string // that knows the outcome, if one does
	Began, LockedUntil, Expires time.Time

	// SettledFor is how long a result would last that settled the outcome now. Zero is for good.
	SettledFor time.Duration

	TooLarge bool   // of an HTTP response, only the status was kept
	Status   int    // of the result, if it is an HTTP response
	Size     int    // of the result
	Result   []byte // left out of lists
}

// A Scope is what the middleware made a record's key of. It is zero for other keys.
type Scope struct{ Tenant, Caller, ClientKey string }

func scopeOf(key string) Scope {
	if p := format.Parts(key, format.IdempotencyPrefix); len(p) == 3 {
		return Scope{p[0], p[1], p[2]}
	}
	return Scope{}
}

// A RecordFilter selects records. An empty field selects any.
type RecordFilter struct {
	Key            string // the client's, or the whole key
	Tenant, Caller string
	State          core.ClaimState
}

// Record returns the record under key, or nil.
func (r Reader) Record(ctx context.Context, key string) (*Record, error) {
	return get(ctx, r, key, func(tx backend.Tx, key []byte) (*Record, error) {
		record, err := loadRecord(tx, key)
		if record != nil {
			record.Result = bytes.Clone(record.Result)
		}
		return record, err
	})
}

// Records returns a page of the records that f selects, and the After of the next.
func (r Reader) Records(ctx context.Context, f RecordFilter, page Page) (found []*Record, next string, err error) {
	for key, err := range r.candidates(ctx, f, page) {
		if err != nil {
			return nil, "", err
		}
		record, err := get(ctx, r, key, f.load)
		switch {
		case err != nil:
			return nil, "", err
		case record == nil:
		case len(found) == page.Size:
			return found, found[page.Size-1].Key, nil
		default:
			found = append(found, record)
		}
	}
	return found, "", nil
}

// load returns the record under key, without its result, if it is in the state that f asks for.
func (f RecordFilter) load(tx backend.Tx, key []byte) (*Record, error) {
	if tx.Get(key).Kind != backend.Record {
		return nil, nil
	}
	record, err := loadRecord(tx, key)
	switch {
	case errors.Is(err, codec.ErrMalformed): // it must not hide the others
		return nil, nil
	case record == nil, f.State != "" && record.State != f.State,
		f.State == core.Unknown && record.Database != "": // there is nothing to settle
		return nil, err
	}
	record.Result = nil
	return record, nil
}

// loadRecord returns a record whose Result belongs to the transaction, or nil.
func loadRecord(tx backend.Tx, key []byte) (*Record, error) {
	stored, err := ops.LoadRecord(tx, key)
	if err != nil || stored.Phase == replay.Free {
		return nil, err
	}
	record := &Record{
		Key: string(key), Scope: scopeOf(string(key)),
		State: stored.State(tx.Now()), Attempt: stored.Attempt, Retry: stored.Retry, Database: string(stored.Database),
		AttemptID: stored.AttemptID, Method: string(stored.Method), Path: string(stored.Path),
		Began: date(tx, stored.Began), Expires: date(tx, stored.Expires),
		Size: len(stored.Result), Result: stored.Result,
	}
	if record.State == core.Pending {
		record.LockedUntil = date(tx, stored.LockedUntil)
	}
	if response, err := format.ParseResponse(stored.Result); err == nil {
		record.Status, record.TooLarge = response.Status, response.TooLarge
	}
	if settled, ok := replay.Settle(stored, stored.AttemptID, nil, tx.Now()); ok && settled.Expires != 0 {
		record.SettledFor = time.Duration(settled.Expires-tx.Now()) * time.Millisecond
	}
	return record, nil
}

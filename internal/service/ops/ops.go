// Package ops joins the pure rules to a back end. Each operation checks its
// input, loads the state, applies the rule and stores the outcome, so every
// protocol gets the same behaviour by calling it inside a transaction.
//
// Bytes that an operation returns belong to the transaction. Errors are those
// of package core.
package ops

import (
	"fmt"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// maxLabel bounds fingerprints, owners, claim IDs and credentials.
const maxLabel = 128

func invalid(field, reason string) error { return &core.InvalidError{Field: field, Reason: reason} }

func checkSize(field string, size, least, most int) error {
	switch {
	case size < least:
		return invalid(field, "must not be empty")
	case size > most:
		return invalid(field, fmt.Sprintf("must be at most %d bytes", most))
	}
	return nil
}

func checkKey(key []byte) error {
	if backend.Reserved(key) {
		return core.ErrWrongType
	}
	return checkSize("key", len(key), 1, core.MaxKeySize)
}

// checkSpan accepts a duration that may be zero.
func checkSpan(field string, d time.Duration) error {
	switch {
	case d < 0:
		return invalid(field, "must not be negative")
	case d > core.MaxDuration:
		return invalid(field, "must be at most 100 years")
	}
	return nil
}

// checkLife accepts a duration that is more than zero.
func checkLife(field string, d time.Duration) error {
	if d <= 0 {
		return invalid(field, "must be positive")
	}
	return checkSpan(field, d)
}

// get returns the value of key, which must be missing or of the given kind.
func get(tx backend.Tx, key []byte, kind backend.Kind) (backend.Value, error) {
	if err := checkKey(key); err != nil {
		return backend.Value{}, err
	}
	v := tx.Get(key)
	if v.Kind != backend.None && v.Kind != kind {
		return backend.Value{}, core.ErrWrongType
	}
	return v, nil
}

// Once creates key for ttl and reports true, unless it is already there.
func Once(tx backend.Tx, key []byte, ttl time.Duration) (bool, error) {
	if err := checkLife("ttl", ttl); err != nil {
		return false, err
	}
	v, err := get(tx, key, backend.Once)
	if err != nil || v.Kind != backend.None {
		return false, err
	}
	if err := tx.Admit(key, backend.Once, backend.Synced); err != nil {
		return false, err
	}
	tx.Put(key, backend.Value{Kind: backend.Once, Expires: tx.Now() + timing.Millis(ttl)}, backend.Synced)
	return true, nil
}

// remove deletes key durably.
func remove(tx backend.Tx, key []byte) error {
	if err := tx.Admit(key, backend.None, backend.Synced); err != nil {
		return err
	}
	tx.Delete(key, backend.Synced)
	return nil
}

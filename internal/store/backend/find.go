package backend

import (
	"bytes"
	"context"
	"slices"
	"strings"
)

// A RecordIndex finds idempotency records without reading the others.
type RecordIndex interface {
	// FindRecords returns, in ascending order, the first q.Most keys that q selects.
	// It misses no record that lives throughout the call, but may name keys that
	// hold none any more, or a completed one where q asks for open ones.
	FindRecords(ctx context.Context, db int, q RecordQuery) ([]string, error)
}

// A RecordQuery selects records. The zero value of a field selects any.
type RecordQuery struct {
	Prefix    string // of the key
	ClientKey string // as [ClientKey] returns it
	Open      bool   // only those without a result
	After     string // only greater keys
	Most      int    // at least 1
}

// Selects reports whether q selects a record under key, leaving aside Open.
func (q RecordQuery) Selects(key string) bool {
	return key > q.After && strings.HasPrefix(key, q.Prefix) && (q.ClientKey == "" || string(ClientKey([]byte(key))) == q.ClientKey)
}

// ClientKey returns the end of a record's key that a client chose, still escaped.
// It is empty unless the middleware made the key, as docs/reference/shared-format.md describes.
func ClientKey(key []byte) []byte {
	if !bytes.HasPrefix(key, []byte("penstock:idem:")) {
		return nil
	}
	return key[bytes.LastIndexByte(key, ':')+1:]
}

// FirstKeys keeps the least of the keys that it is given, once each and in order.
type FirstKeys struct {
	Most int
	Keys []string
}

// Add offers a key.
func (f *FirstKeys) Add(key string) {
	if at, seen := slices.BinarySearch(f.Keys, key); !seen && at < f.Most {
		f.Keys = slices.Insert(f.Keys[:min(len(f.Keys), f.Most-1)], at, key)
	}
}

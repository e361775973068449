package document

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A Store keeps documents by noun and name: the catalog, or a client of its server.
type Store interface {
	// Document returns a document and its version, or [Absent] as the version.
	Document(ctx context.Context, noun, name string) (doc, version string, err error)

	// PutDocument stores doc, and reports false if the entry is not at version. An empty one always holds.
	PutDocument(ctx context.Context, noun, doc, version string) (bool, error)

	// DeleteDocument deletes what PutDocument stored, if anything.
	DeleteDocument(ctx context.Context, noun, name string) error
}

// Absent is the version of an entry that does not exist.
const Absent = "0"

// A Table is one half of [core.Catalog], for any [Store].
type Table[T interface{ Validate() error }] struct {
	Noun   string
	Encode func(T) string
	Decode func(string) (T, error)

	newDoc  func() any
	name    func(T) string
	missing func(name string) (T, error)
}

// The tables.
var (
	Policies = Table[core.Policy]{
		Noun: "policy", Encode: encodePolicy, Decode: decodePolicy,
		newDoc: func() any { return new(policyDoc) },
		name:   func(p core.Policy) string { return p.Name },
		missing: func(name string) (core.Policy, error) {
			return core.Policy{}, fmt.Errorf("%w %q", core.ErrUnknownPolicy, name)
		},
	}
	Tenants = Table[core.Tenant]{
		Noun: "tenant", Encode: encodeTenant, Decode: decodeTenant,
		newDoc:  func() any { return new(tenantDoc) },
		name:    func(t core.Tenant) string { return t.Name },
		missing: func(name string) (core.Tenant, error) { return core.Tenant{Name: name}, nil },
	}
)

// Parse is Decode for a document that is to be stored, where an unknown field would be lost.
func (t *Table[T]) Parse(doc string) (value T, err error) {
	strict := json.NewDecoder(strings.NewReader(doc))
	strict.DisallowUnknownFields()
	if err := strict.Decode(t.newDoc()); err != nil {
		return value, &core.InvalidError{Field: t.Noun, Reason: "is not a document that this version knows: " + err.Error()}
	}
	return t.Decode(doc)
}

// Get returns the entry in force.
func (t *Table[T]) Get(ctx context.Context, store Store, name string) (T, error) {
	value, _, err := t.read(ctx, store, name, t.Decode)
	return value, err
}

func (t *Table[T]) read(ctx context.Context, store Store, name string, decode func(string) (T, error)) (value T, version string, err error) {
	doc, version, err := store.Document(ctx, t.Noun, name)
	switch {
	case err != nil:
	case version == Absent:
		value, err = t.missing(name)
	default:
		value, err = decode(doc)
	}
	return value, version, err
}

// Put stores value, whatever was there.
func (t *Table[T]) Put(ctx context.Context, store Store, value T) error {
	if err := value.Validate(); err != nil { // before encoding rounds it
		return err
	}
	_, err := store.PutDocument(ctx, t.Noun, t.Encode(value), "")
	return err
}

// Update stores what change makes of the entry, starting again if someone else was first.
func (t *Table[T]) Update(ctx context.Context, store Store, name string, change func(*T) error) error {
	for {
		value, version, err := t.read(ctx, store, name, t.Parse)
		if err != nil {
			return err
		}
		before := t.Encode(value)
		if err := change(&value); err != nil {
			return err
		}
		if t.name(value) != name {
			return &core.InvalidError{Field: "name", Reason: "must not change"}
		}
		if err := value.Validate(); err != nil || t.Encode(value) == before {
			return err
		}
		if stored, err := store.PutDocument(ctx, t.Noun, t.Encode(value), version); stored || err != nil {
			return err
		}
	}
}

package catalog

import (
	"context"
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/document"
)

var _ document.Store = (*Catalog)(nil)

func checkNoun(noun string) error {
	if noun != policyNoun && noun != tenantNoun {
		return &core.InvalidError{Field: "kind", Reason: "must be policy or tenant"}
	}
	return nil
}

// Document implements [document.Store]. It sees every change that other nodes have finished.
func (c *Catalog) Document(ctx context.Context, noun, name string) (doc, version string, err error) {
	err = c.edit(ctx, func() error {
		doc, _ = c.layers.get(id(noun, name))
		return checkNoun(noun)
	})
	if err != nil || doc == "" {
		return "", document.Absent, err
	}
	return doc, versionOf(doc), nil
}

// PutDocument implements [document.Store].
func (c *Catalog) PutDocument(ctx context.Context, noun, doc, version string) (stored bool, err error) {
	cond := Condition{Version: version}
	if version == document.Absent {
		cond = Condition{Absent: true}
	}
	switch err = checkNoun(noun); noun {
	case policyNoun:
		err = putParsed(ctx, &document.Policies, doc, cond, c.PutPolicy)
	case tenantNoun:
		err = putParsed(ctx, &document.Tenants, doc, cond, c.PutTenant)
	}
	if errors.Is(err, ErrVersion) {
		return false, nil
	}
	return err == nil, err
}

func putParsed[T interface{ Validate() error }](ctx context.Context, table *document.Table[T], doc string, cond Condition,
	put func(context.Context, T, Condition) (Entry[T], bool, error),
) error {
	value, err := table.Parse(doc)
	if err == nil {
		_, _, err = put(ctx, value, cond)
	}
	return err
}

// DeleteDocument implements [document.Store].
func (c *Catalog) DeleteDocument(ctx context.Context, noun, name string) (err error) {
	switch err = checkNoun(noun); noun {
	case policyNoun:
		err = c.DeletePolicy(ctx, name, Condition{})
	case tenantNoun:
		err = c.DeleteTenant(ctx, name, Condition{})
	}
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case errors.Is(err, ErrConflict):
		return &core.InvalidError{Field: noun, Reason: "is set in the config file or the engine's options; change it there"}
	}
	return err
}

// Package catalog holds the policies, tenants and access keys of a server, and
// its dry-run switch.
//
// Entries come in two layers. The config file, or the engine's options, give
// one, which is replaced as a whole. The admin API gives the other, which is
// written through the back end and wins in the fields that it sets. Checks read
// neither: each change publishes an immutable [View].
package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// The errors of reading and changing entries, besides those of package core.
var (
	ErrNotFound = errors.New("no such entry")
	ErrVersion  = errors.New("the entry is not at the expected version")
	ErrConflict = errors.New("the change is not possible") // wrapped, with the reason
)

// Where entries are stored in the system namespace.
const (
	database  = 0
	keyPrefix = "penstock:catalog:"
	dryRunID  = "switch:dry_run"
)

// A Catalog is safe for concurrent use.
type Catalog struct {
	system backend.Namespace
	clock  func() time.Time
	view   atomic.Pointer[View]

	// changing is held across a change, including its wait for the disk, and
	// across queries. Checks and authentication never take it.
	changing sync.Mutex
	layers   layers
	index    index

	// For a back end that other nodes may change.
	shared     bool
	lastChange int64 // the mark of the latest change that layers has
	announce   func(context.Context)
	unfollow   func()
}

// Static is the layer that comes from the config file or from options.
type Static struct {
	Policies []core.Policy
	Tenants  []core.Tenant
	Keys     []Key
}

// Validate returns what is wrong with the layer, taken on its own.
func (s Static) Validate() error {
	config, err := s.documents()
	if err == nil {
		_, err = new(View).rebuilt(layers{config: config})
	}
	return err
}

func (s Static) documents() (map[string]string, error) {
	docs := make(map[string]string, len(s.Policies)+len(s.Tenants)+len(s.Keys))
	add := func(noun, name string, fault error, doc func() string) error {
		if _, taken := docs[id(noun, name)]; taken && fault == nil {
			fault = &core.InvalidError{Field: "name", Reason: "is used twice"}
		}
		if fault != nil {
			return fmt.Errorf("%s %q: %w", noun, name, fault)
		}
		docs[id(noun, name)] = doc()
		return nil
	}
	for _, p := range s.Policies {
		if err := add(policyNoun, p.Name, p.Validate(), func() string { return encodePolicy(p) }); err != nil {
			return nil, err
		}
	}
	for _, t := range s.Tenants {
		if err := add(tenantNoun, t.Name, t.ValidateFor(s.Policies), func() string { return encodeTenant(t) }); err != nil {
			return nil, err
		}
	}
	for _, k := range s.Keys {
		if err := add(keyNoun, k.Name, k.validate(1), func() string { return encodeKey(k, digestOf(k.Secret)) }); err != nil {
			return nil, err
		}
	}
	return docs, nil
}

// Open loads what was set over the API from the system namespace, and lays it
// over static. Shared says that other nodes may change it too. The clock is the
// wall clock.
func Open(ctx context.Context, system backend.Namespace, shared bool, clock func() time.Time, static Static) (*Catalog, error) {
	c := &Catalog{system: system, shared: shared, clock: clock, announce: func(context.Context) {}, unfollow: func() {}}
	changes, err := c.readChanges(ctx) // first, so that none is missed
	if err == nil {
		c.layers.api, err = c.readAll(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("load the catalog: %w", err)
	}
	c.lastChange = changes.last()
	c.view.Store(new(View))
	if err := c.SetStatic(static); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Catalog) readAll(ctx context.Context) (map[string]string, error) {
	docs := map[string]string{}
	return docs, c.system.Each(ctx, database, func(key []byte, v backend.Value) bool {
		if id, ok := strings.CutPrefix(string(key), keyPrefix); ok {
			docs[id] = string(v.Data)
		}
		return true
	})
}

// Close frees the index. The entries are safe in the back end already.
func (c *Catalog) Close() {
	c.unfollow()
	c.changing.Lock()
	defer c.changing.Unlock()
	c.index.drop()
}

// View returns the catalog as it is now.
func (c *Catalog) View() *View { return c.view.Load() }

// SetStatic replaces the static layer, or changes nothing and says why.
func (c *Catalog) SetStatic(static Static) error {
	config, err := static.documents()
	if err != nil {
		return err
	}
	c.changing.Lock()
	defer c.changing.Unlock()
	return c.replace(layers{config: config, api: c.layers.api})
}

func (c *Catalog) replace(next layers) error {
	view, err := c.View().rebuilt(next)
	if err != nil {
		return err
	}
	c.layers = next
	c.index.drop()
	c.publish(view)
	return nil
}

// SetDryRun puts every limit into dry run until the given time. The zero time
// ends it.
func (c *Catalog) SetDryRun(ctx context.Context, until time.Time) error {
	var doc string
	if !until.IsZero() {
		if now := c.clock(); !until.After(now) || until.Sub(now) > core.MaxDuration {
			return &core.InvalidError{Field: "until", Reason: "must be in the next 100 years"}
		}
		doc = encodeSwitch(until)
	}
	return c.edit(ctx, func() error { return c.change(ctx, dryRunID, doc) })
}

// DryRunUntil returns when the dry run of every limit ends, or the zero time if
// there is none.
func (c *Catalog) DryRunUntil() time.Time {
	if view := c.View(); view.DryRun(c.clock().UnixMilli()) {
		return time.UnixMilli(view.dryRunUntil).UTC()
	}
	return time.Time{}
}

// change sets one entry of the API layer, or deletes it if doc is empty. It is
// on disk before any check can see it. The caller holds c.changing.
func (c *Catalog) change(ctx context.Context, id, doc string) error {
	view, err := c.View().with(id, c.layers.effective(id, doc))
	if err != nil {
		return err
	}
	if err := c.store(ctx, id, doc); err != nil {
		return err
	}
	c.set(id, doc)
	c.publish(view)
	c.announce(ctx)
	return nil
}

func (c *Catalog) set(id, doc string) {
	if c.layers.api[id] = doc; doc == "" {
		delete(c.layers.api, id)
	}
	c.index.set(id, c.layers.effective(id, doc))
}

func (c *Catalog) store(ctx context.Context, id, doc string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Giving up half way would leave the back end ahead of the view.
	ctx = context.WithoutCancel(ctx)
	key := []byte(keyPrefix + id)
	var mark int64
	err := backend.Run(ctx, c.system, database, [][]byte{key, []byte(changesKey)}, backend.OpFunc(func(tx backend.Tx) (err error) {
		value := backend.Value{Kind: backend.String, Data: []byte(doc)}
		if doc == "" {
			value.Kind = backend.None
		}
		if err := tx.Admit(key, value.Kind, backend.Synced); err != nil {
			return err
		}
		if c.shared {
			if mark, err = appendChange(tx, c.lastChange, id); err != nil {
				return err
			}
		}
		if doc == "" {
			tx.Delete(key, backend.Synced)
		} else {
			tx.Put(key, value, backend.Synced)
		}
		return nil
	}))
	if err == nil {
		c.lastChange = mark
	}
	return err
}

func (c *Catalog) publish(view *View) {
	c.view.Swap(view).keys.revokeAllBut(view.keys)
}

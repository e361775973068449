package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"iter"

	"github.com/penstock-gateway/penstock/engine/core"
)

// An Entry is a policy, tenant or key as the catalog has it.
type Entry[T any] struct {
	Value   T
	Version string // a digest of the content, so it holds across reloads and restarts
	Source  Source
}

// Source is the layer that an entry comes from.
type Source string

// The layers.
const (
	FromConfig Source = "config"
	FromAPI    Source = "api"
)

// A Condition guards a change against lost updates. The zero value always holds.
type Condition struct {
	Version string // the entry is at this version
	Exists  bool   // there is an entry
	Absent  bool   // there is none
}

func (c Condition) check(doc string) error {
	exists := doc != ""
	if c.Exists && !exists || c.Absent && exists || c.Version != "" && (!exists || c.Version != versionOf(doc)) {
		return ErrVersion
	}
	return nil
}

func versionOf(doc string) string {
	sum := sha256.Sum256([]byte(doc))
	return hex.EncodeToString(sum[:12])
}

// The sorts of entry. The id of an entry is its noun, a colon and its name.
const (
	policyNoun = "policy"
	tenantNoun = "tenant"
	keyNoun    = "key"
)

func id(noun, name string) string { return noun + ":" + name }

// layers holds documents by id.
type layers struct {
	config, api map[string]string
}

// get returns the document in effect, or "".
func (l layers) get(id string) (string, Source) {
	if doc, ok := l.api[id]; ok {
		return l.effective(id, doc), FromAPI
	}
	return l.config[id], FromConfig
}

// all yields the ids and documents in effect.
func (l layers) all() iter.Seq2[string, string] {
	return func(yield func(id, doc string) bool) {
		for id, doc := range l.api {
			if !yield(id, l.effective(id, doc)) {
				return
			}
		}
		for id, doc := range l.config {
			if _, covered := l.api[id]; !covered && !yield(id, doc) {
				return
			}
		}
	}
}

// A table reads and changes the entries of one sort.
type table[T any] struct {
	*Catalog
	noun   string
	decode func(doc string) (T, error)
}

func (c *Catalog) policies() table[core.Policy] {
	return table[core.Policy]{c, policyNoun, decodePolicy}
}
func (c *Catalog) tenants() table[core.Tenant] {
	return table[core.Tenant]{c, tenantNoun, decodeTenant}
}

func (t table[T]) get(name string) (Entry[T], error) {
	t.changing.Lock()
	defer t.changing.Unlock()
	return t.getLocked(name)
}

func (t table[T]) getLocked(name string) (Entry[T], error) {
	doc, source := t.layers.get(id(t.noun, name))
	if doc == "" {
		return Entry[T]{}, ErrNotFound
	}
	value, err := t.decode(doc)
	return Entry[T]{Value: value, Version: versionOf(doc), Source: source}, err
}

// put stores the document that revise makes of the one in effect, which is ""
// for a new entry.
func (t table[T]) put(ctx context.Context, name string, cond Condition, revise func(old string) (string, error)) (entry Entry[T], created bool, err error) {
	err = t.edit(ctx, func() (err error) {
		entry, created, err = t.putLocked(ctx, name, cond, revise)
		return err
	})
	return entry, created, err
}

func (t table[T]) putLocked(ctx context.Context, name string, cond Condition, revise func(old string) (string, error)) (Entry[T], bool, error) {
	id := id(t.noun, name)
	old, _ := t.layers.get(id)
	if err := cond.check(old); err != nil {
		return Entry[T]{}, false, err
	}
	doc, err := revise(old)
	if err != nil {
		return Entry[T]{}, false, err
	}
	if doc = t.layers.toStore(id, doc); doc != "" || t.layers.api[id] != "" {
		if err := t.change(ctx, id, doc); err != nil {
			return Entry[T]{}, false, err
		}
	}
	entry, err := t.getLocked(name)
	return entry, old == "", err
}

func (t table[T]) delete(ctx context.Context, name string, cond Condition) error {
	return t.edit(ctx, func() error { return t.deleteLocked(ctx, name, cond) })
}

func (t table[T]) deleteLocked(ctx context.Context, name string, cond Condition) error {
	doc, source := t.layers.get(id(t.noun, name))
	if doc == "" {
		return ErrNotFound
	}
	if err := cond.check(doc); err != nil {
		return err
	}
	if source == FromConfig {
		return configOnly(t.noun, name)
	}
	return t.change(ctx, id(t.noun, name), "")
}

func configOnly(noun, name string) error {
	return fmt.Errorf("%w: %s %q is set in the config file; change it there", ErrConflict, noun, name)
}

// Policy returns the policy of that name, or [ErrNotFound].
func (c *Catalog) Policy(name string) (Entry[core.Policy], error) { return c.policies().get(name) }

// Policies returns a page of policies, and the After of the next page, if any.
func (c *Catalog) Policies(page Page) ([]Entry[core.Policy], string, error) {
	return c.policies().list("", page)
}

// PutPolicy stores p, and reports whether its name is new. Plans and overrides
// of tenants that no longer fit it are left in place and do nothing.
func (c *Catalog) PutPolicy(ctx context.Context, p core.Policy, cond Condition) (Entry[core.Policy], bool, error) {
	return c.policies().put(ctx, p.Name, cond, func(string) (string, error) {
		return encodePolicy(p), p.Validate()
	})
}

// DeletePolicy deletes what PutPolicy stored, which uncovers any static policy
// of that name.
func (c *Catalog) DeletePolicy(ctx context.Context, name string, cond Condition) error {
	return c.policies().delete(ctx, name, cond)
}

// Tenant returns the tenant of that name, or [ErrNotFound].
func (c *Catalog) Tenant(name string) (Entry[core.Tenant], error) { return c.tenants().get(name) }

// Tenants returns a page of the tenants on a plan, or of all if plan is empty,
// and the After of the next page, if any.
func (c *Catalog) Tenants(plan string, page Page) ([]Entry[core.Tenant], string, error) {
	return c.tenants().list(plan, page)
}

// PutTenant stores t, and reports whether its name is new. A plan that it
// gets, and the limits that it gets an override of, must exist.
func (c *Catalog) PutTenant(ctx context.Context, t core.Tenant, cond Condition) (Entry[core.Tenant], bool, error) {
	return c.tenants().put(ctx, t.Name, cond, func(string) (string, error) {
		return encodeTenant(c.layers.unblocked(t)), validateChange(c.View().Tenant(t.Name), t, c.View().allPolicies())
	})
}

// DeleteTenant deletes what PutTenant stored, which uncovers any static tenant
// of that name. The tenant's counters stay.
func (c *Catalog) DeleteTenant(ctx context.Context, name string, cond Condition) error {
	return c.tenants().delete(ctx, name, cond)
}

package catalog

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// tenantShards keeps the cost of changing one tenant small: a new view copies
// one shard and shares the rest with the old.
const tenantShards = 256

// A View is the catalog at one moment, ready for checks. Nothing that it holds
// or returns may be changed.
type View struct {
	policies    map[string]*Policy
	tenants     [tenantShards]map[string]*core.Tenant
	seed        maphash.Seed
	keys        keyring
	dryRunUntil int64
}

// A Policy is a [core.Policy] with its time zones loaded.
type Policy struct {
	core.Policy
	Zones []*time.Location // one for each limit
}

// Policy returns the policy of that name, or nil.
func (v *View) Policy(name string) *Policy { return v.policies[name] }

// Tenant returns the tenant of that name, or nil.
func (v *View) Tenant(name string) *core.Tenant { return v.tenants[v.shard(name)][name] }

// DryRun reports whether every limit is in dry run at wall, in Unix milliseconds.
func (v *View) DryRun(wall int64) bool { return v.dryRunUntil != 0 && wall < v.dryRunUntil }

func (v *View) shard(tenant string) uint64 { return maphash.String(v.seed, tenant) % tenantShards }

func (v *View) allPolicies() []core.Policy {
	policies := make([]core.Policy, 0, len(v.policies))
	for _, p := range v.policies {
		policies = append(policies, p.Policy)
	}
	return policies
}

// rebuilt returns the view of l that follows v.
func (v *View) rebuilt(l layers) (*View, error) {
	next := &View{policies: map[string]*Policy{}, seed: maphash.MakeSeed()}
	next.keys = keyring{holders: map[handle]*holder{}, required: v.keys.required}
	for id, doc := range l.all() {
		if err := next.add(id, doc); err != nil {
			noun, name, _ := strings.Cut(id, ":")
			return nil, fmt.Errorf("%s %q: %w", noun, name, err)
		}
	}
	next.keys.succeed(v.keys)
	return next, nil
}

// WithPolicy returns the view that storing p would give.
func (v *View) WithPolicy(p core.Policy) (*View, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	return v.with(id(policyNoun, p.Name), encodePolicy(p))
}

// with returns v with one entry replaced, or removed if doc is empty.
func (v *View) with(id, doc string) (*View, error) {
	next := *v
	noun, name, _ := strings.Cut(id, ":")
	switch noun {
	case policyNoun:
		next.policies = maps.Clone(v.policies)
		delete(next.policies, name)
	case tenantNoun:
		shard := &next.tenants[v.shard(name)]
		*shard = maps.Clone(*shard)
		delete(*shard, name)
	case keyNoun:
		next.keys.holders = maps.Clone(v.keys.holders)
		maps.DeleteFunc(next.keys.holders, func(_ handle, h *holder) bool { return h.grant.Name == name })
	default:
		next.dryRunUntil = 0
	}
	if doc != "" {
		if err := next.add(id, doc); err != nil {
			return nil, err
		}
	}
	if noun == keyNoun {
		if !slices.ContainsFunc(slices.Collect(maps.Values(next.keys.holders)), (*holder).isAdmin) {
			return nil, fmt.Errorf("%w: it would leave the server without an admin key", ErrConflict)
		}
		next.keys.succeed(v.keys)
	}
	return &next, nil
}

// add puts an entry into a view that is not yet published.
func (v *View) add(id, doc string) (err error) {
	switch noun, name, _ := strings.Cut(id, ":"); {
	case noun == policyNoun:
		v.policies[name], err = compile(doc)
	case noun == tenantNoun:
		err = v.addTenant(name, doc)
	case noun == keyNoun:
		err = v.keys.add(doc)
	case id == dryRunID:
		v.dryRunUntil, err = decodeSwitch(doc)
	default:
		err = errNewer
	}
	return err
}

func (v *View) addTenant(name, doc string) error {
	tenant, err := decodeTenant(doc)
	if err != nil {
		return err
	}
	shard := &v.tenants[v.shard(name)]
	if *shard == nil {
		*shard = map[string]*core.Tenant{}
	}
	(*shard)[name] = &tenant
	return nil
}

func compile(doc string) (*Policy, error) {
	p, err := decodePolicy(doc)
	if err != nil {
		return nil, err
	}
	zones := make([]*time.Location, len(p.Limits))
	for i, l := range p.Limits {
		if zones[i], err = time.LoadLocation(l.TimeZone); err != nil {
			return nil, err
		}
	}
	return &Policy{Policy: p, Zones: zones}, nil
}

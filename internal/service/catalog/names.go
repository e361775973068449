package catalog

import (
	"maps"
	"slices"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// PolicyNames returns the names of all policies, in no order.
func (v *View) PolicyNames() []string { return slices.Collect(maps.Keys(v.policies)) }

// EachTenant visits the names of all tenants, in no order.
func (v *View) EachTenant(visit func(name string)) {
	for _, shard := range &v.tenants {
		for name := range shard {
			visit(name)
		}
	}
}

// Namespaces returns, in order, the default namespace and those of the access keys.
func (v *View) Namespaces() []string {
	names := []string{backend.DefaultNamespace}
	for _, h := range v.keys.holders {
		names = append(names, h.grant.Namespace)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

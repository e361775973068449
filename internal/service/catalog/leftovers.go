package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
)

// validateChange requires what t adds to old to fit the policies. A plan or an
// override that it had before may have lost its policy since, and must not stand
// in the way of a change to something else.
func validateChange(old *core.Tenant, t core.Tenant, policies []core.Policy) error {
	if err := t.Validate(); err != nil {
		return err
	}
	if old == nil {
		old = new(core.Tenant)
	}
	if t.Plan != old.Plan {
		if err := (core.Tenant{Name: t.Name, Plan: t.Plan}).ValidateFor(policies); err != nil {
			return err
		}
	}
	for i, o := range t.Overrides {
		if slices.ContainsFunc(old.Overrides, func(had core.Override) bool { return sameOverride(had, o) }) {
			continue
		}
		alone := core.Tenant{Name: t.Name, Overrides: t.Overrides[i : i+1]}
		if fault, ok := errors.AsType[*core.InvalidError](alone.ValidateFor(policies)); ok {
			fault.Field = strings.Replace(fault.Field, "[0]", fmt.Sprintf("[%d]", i), 1)
			return fault
		}
	}
	return nil
}

func sameOverride(a, b core.Override) bool {
	return a.Policy == b.Policy && a.Name == b.Name && a.Patch == b.Patch && a.Expires.UnixMilli() == b.Expires.UnixMilli()
}

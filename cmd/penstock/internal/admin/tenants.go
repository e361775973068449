package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// FindTenants prints the tenants whose names hold part, in any case.
func (s *Session) FindTenants(ctx context.Context, part string) error {
	return s.list(ctx, with("/v1/tenants", "search", part), table{"tenants", "name plan blocked exempt in_catalog", "No tenant was found."})
}

// editTenant is edit for a tenant, which gets an entry if it has none. It remarks on
// a name that may be mistyped. The remark is only a courtesy, so its search may fail.
func (s *Session) editTenant(ctx context.Context, name string, change func(object) error) error {
	var similar []string
	isNew := false
	err := s.edit(ctx, Tenants().entry(name), true, func(tenant object) error {
		if similar, isNew = nil, false; tenant["etag"] == nil {
			found, _, err := s.collect(ctx, with("/v1/tenants", "search", strings.TrimSpace(name)), "tenants", maxPage)
			for _, row := range found {
				similar = append(similar, Quote(text(row["name"])))
			}
			isNew = err == nil && !slices.Contains(similar, Quote(name))
		}
		return change(tenant)
	})
	if err == nil && isNew {
		fmt.Fprintf(s.Err, "The name %s had no entry, and has no usage in this namespace.\n", Quote(name))
		if len(similar) > 0 {
			fmt.Fprintf(s.Err, "Names are case-sensitive. Did you mean %s?\n", strings.Join(similar[:min(len(similar), 3)], " or "))
		}
	}
	return err
}

// remarkOnOverrides names the limits on which an override has the last word, after a
// change that might seem to have set them. The change is made, so it reports no error.
func (s *Session) remarkOnOverrides(ctx context.Context, tenant string) {
	entry, _ := s.get(ctx, Tenants().entry(tenant))
	var policies []string
	for _, override := range objects(entry["overrides"]) {
		policies = append(policies, text(override["policy"]))
	}
	slices.Sort(policies)
	for _, policy := range slices.Compact(policies) {
		usage, _ := s.get(ctx, with(path("/v1/policies/%s/usage", policy), "tenant", tenant))
		for _, limit := range objects(usage["limits"]) {
			if limit["set_by"] == "override" {
				fmt.Fprintf(s.Err, "An override still sets %s in %s, to %s.\n", text(limit["name"]), policy, cell("limit", at(limit, "limit")))
			}
		}
	}
}

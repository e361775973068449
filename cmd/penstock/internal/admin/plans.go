package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Plans prints what each plan changes, a row for each limit.
func (s *Session) Plans(ctx context.Context) error {
	policies, _, err := s.collect(ctx, Policies().path, "policies", 0)
	if err != nil {
		return err
	}
	rows := []object{}
	for _, policy := range policies {
		plans, _ := policy["plans"].(object)
		for _, plan := range slices.Sorted(maps.Keys(plans)) {
			patches, _ := plans[plan].(object)
			for _, limit := range slices.Sorted(maps.Keys(patches)) {
				row := object{"plan": plan, "policy": policy["name"], "name": limit}
				maps.Copy(row, child(patches, limit))
				rows = append(rows, row)
			}
		}
	}
	return s.printTable(object{"plans": rows},
		table{"plans", "plan policy name limit burst period_ms", `No plans. Add one with "penstock plans set".`})
}

// checkPlan catches a misspelt plan. The server takes any, and would quietly
// give the tenant the limits of no plan.
func (s *Session) checkPlan(ctx context.Context, plan string) error {
	policies, _, err := s.collect(ctx, Policies().path, "policies", 0)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(policies, func(policy object) bool { return child(policy, "plans")[plan] != nil }) {
		return fmt.Errorf(`the plan %q is %w in any policy: see "penstock plans list"`, plan, ErrNotFound)
	}
	return nil
}

// SetPlan gives one limit of a policy new figures for the tenants on a plan.
func (s *Session) SetPlan(ctx context.Context, plan, policy, limit string, figures Members) error {
	return s.edit(ctx, Policies().entry(policy), false, func(entry object) error {
		figures.applyTo(child(child(child(entry, "plans"), plan), limit))
		return nil
	})
}

// DeletePlan takes a plan out of a policy.
func (s *Session) DeletePlan(ctx context.Context, plan, policy string) error {
	return s.edit(ctx, Policies().entry(policy), false, func(entry object) error {
		plans := child(entry, "plans")
		if plans[plan] == nil {
			return fmt.Errorf("the plan %q is %w in the policy %q", plan, ErrNotFound, policy)
		}
		delete(plans, plan)
		return nil
	})
}

// child returns a member that is an object, which it adds if need be.
func child(parent object, member string) object {
	o, ok := parent[member].(object)
	if !ok {
		o = object{}
		parent[member] = o
	}
	return o
}

// An Override names one limit of one policy for one tenant.
type Override struct{ Tenant, Policy, Limit string }

func (o Override) matches(entry object) bool {
	return entry["policy"] == o.Policy && entry["name"] == o.Limit
}

// Grant gives a tenant its own figures until expires, or for good if that is
// zero. It replaces the limit's earlier overrides, except that a lasting one
// stays beneath a temporary one, and applies again afterwards.
func (s *Session) Grant(ctx context.Context, o Override, figures Members, expires time.Time) error {
	policy, err := s.get(ctx, Policies().entry(o.Policy))
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(objects(policy["limits"]), func(limit object) bool { return limit["name"] == o.Limit }) {
		return fmt.Errorf("the limit %q is %w in the policy %q, which has %s", o.Limit, ErrNotFound, o.Policy, cell("", at(policy, "limits.name")))
	}
	granted := object{"policy": o.Policy, "name": o.Limit}
	figures.applyTo(granted)
	if !expires.IsZero() {
		granted["expires"] = expires.UTC()
	}
	return s.editTenant(ctx, o.Tenant, func(tenant object) error {
		kept := slices.DeleteFunc(objects(tenant["overrides"]), func(earlier object) bool {
			return o.matches(earlier) && (expires.IsZero() || earlier["expires"] != nil)
		})
		tenant["overrides"] = append(kept, granted)
		return nil
	})
}

// Withdraw removes a tenant's overrides of one limit.
func (s *Session) Withdraw(ctx context.Context, o Override) error {
	return s.edit(ctx, Tenants().entry(o.Tenant), false, func(tenant object) error {
		overrides := objects(tenant["overrides"])
		if !slices.ContainsFunc(overrides, o.matches) {
			return fmt.Errorf("an override of %q in the policy %q is %w for the tenant %q", o.Limit, o.Policy, ErrNotFound, o.Tenant)
		}
		tenant["overrides"] = slices.DeleteFunc(overrides, o.matches)
		return nil
	})
}

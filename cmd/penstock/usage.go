package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/admin"
)

func addPolicyFlag(cmd *cobra.Command, u *admin.Subject) {
	cmd.Flags().StringVar(&u.Policy, "policy", "", "only this `policy`")
}

func addCallerFlags(cmd *cobra.Command, u *admin.Subject) {
	cmd.Flags().StringVar(&u.Caller, "caller", "", "a `user` within the tenant, for limits per caller")
	cmd.Flags().StringVar(&u.Address, "address", "", "a client's `address`, for limits per address, and requests without a tenant or caller")
}

// takeTenant reads the optional TENANT at index i. Without one it needs an address.
func takeTenant(u *admin.Subject, i int) func([]string) error {
	return func(args []string) error {
		if u.Tenant = optional(args, i); u.Tenant == "" && u.Address == "" {
			return errors.New("give a tenant or --address")
		}
		return nil
	}
}

func optional(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}

func newUsageCommand() *cobra.Command {
	var u admin.Subject
	var limits []string
	since := time.Hour
	policyAndTenant := []admin.Kind{admin.Policies(), admin.Tenants()}
	return group("usage", "Show and reset what tenants have spent",
		operation{
			use: "top", short: "List the tenants nearest their limits", example: "penstock usage top", namespaced: true, max: 20,
			flags: func(cmd *cobra.Command) { addPolicyFlag(cmd, &u) },
			run:   func(ctx context.Context, s *admin.Session, _ []string) error { return s.Top(ctx, u.Policy) },
		},
		operation{
			use: "show [TENANT]", short: "Show what a tenant has spent of each limit", namespaced: true,
			example: "penstock usage show acme\npenstock usage show --policy api --address 203.0.113.7",
			args:    cobra.MaximumNArgs(1), complete: []admin.Kind{admin.Tenants()}, check: takeTenant(&u, 0),
			flags: func(cmd *cobra.Command) {
				addPolicyFlag(cmd, &u)
				addCallerFlags(cmd, &u)
			},
			run: func(ctx context.Context, s *admin.Session, _ []string) error { return s.Usage(ctx, u) },
		},
		operation{
			use: "history POLICY [TENANT]", short: "Count a policy's decisions by minute", namespaced: true,
			example: "penstock usage history api acme --since 10m", args: cobra.RangeArgs(1, 2), complete: policyAndTenant,
			flags: func(cmd *cobra.Command) { cmd.Flags().Var((*duration)(&since), "since", "how far back, up to a day") },
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.History(ctx, admin.Subject{Policy: args[0], Tenant: optional(args, 1)}, time.Now().Add(-since))
			},
		},
		operation{
			use: "reset POLICY [TENANT]", short: "Give a tenant its allowance back", namespaced: true,
			example: "penstock usage reset api acme --only rate",
			args:    cobra.RangeArgs(1, 2), complete: policyAndTenant, check: takeTenant(&u, 1),
			flags: func(cmd *cobra.Command) {
				cmd.Flags().StringArrayVar(&limits, "only", nil, "only this `limit`; may be repeated")
				addCallerFlags(cmd, &u)
			},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				u.Policy = args[0]
				return s.Reset(ctx, u, limits)
			},
		},
	)
}

func newRefusalsCommand() *cobra.Command {
	var u admin.Subject
	return operation{
		use: "refusals [TENANT]", short: "List recent refusals, and the limit behind each", example: "penstock refusals acme",
		args: cobra.MaximumNArgs(1), complete: []admin.Kind{admin.Tenants()}, namespaced: true, max: 20,
		flags: func(cmd *cobra.Command) {
			addPolicyFlag(cmd, &u)
			addCallerFlags(cmd, &u)
		},
		run: func(ctx context.Context, s *admin.Session, args []string) error {
			u.Tenant = optional(args, 0)
			return s.Refusals(ctx, u)
		},
	}.command()
}

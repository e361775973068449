package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/admin"
)

// listRows is the default of --max.
const listRows = 1000

func listOf(kind admin.Kind, short, example string) operation {
	return operation{
		use: "list", short: short, example: example, max: listRows,
		run: func(ctx context.Context, s *admin.Session, _ []string) error { return s.List(ctx, kind, "") },
	}
}

// onEntry makes an operation that takes the name of one entry.
func onEntry(kind admin.Kind, use, short, example string, run func(*admin.Session, context.Context, admin.Kind, string) error) operation {
	return operation{
		use: use, short: short, example: example, args: cobra.ExactArgs(1), complete: []admin.Kind{kind},
		run: func(ctx context.Context, s *admin.Session, args []string) error { return run(s, ctx, kind, args[0]) },
	}
}

func newTenantsCommand() *cobra.Command {
	tenants := admin.Tenants()
	var plan string
	var m members
	return group("tenants", "Change a tenant's plan, or block it",
		operation{
			use: "list", short: "List the tenants that have an entry", example: "penstock tenants list --plan pro", max: listRows,
			flags: func(cmd *cobra.Command) { cmd.Flags().StringVar(&plan, "plan", "", "only those on this `plan`") },
			run:   func(ctx context.Context, s *admin.Session, _ []string) error { return s.List(ctx, tenants, plan) },
		},
		operation{
			use: "find [TEXT]", short: "Find tenants by part of a name, also those without an entry", example: "penstock tenants find glob",
			args: cobra.MaximumNArgs(1), namespaced: true, max: listRows,
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.FindTenants(ctx, optional(args, 0))
			},
		},
		onEntry(tenants, "get TENANT", "Show a tenant's plan and overrides", "penstock tenants get acme", (*admin.Session).Show),
		operation{
			use: "set TENANT", short: "Change a tenant, and keep what is not named",
			example: "penstock tenants set acme --plan pro\npenstock tenants set acme --blocked=false",
			args:    cobra.ExactArgs(1), complete: []admin.Kind{tenants}, check: m.requireOne,
			flags: func(cmd *cobra.Command) { addTenantFlags(&m, cmd) },
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.Set(ctx, tenants, args[0], m.given())
			},
		},
		onEntry(tenants, "delete TENANT", "Delete a tenant's entry; one in the config file applies again", "penstock tenants delete acme", (*admin.Session).Delete),
	)
}

func addTenantFlags(m *members, cmd *cobra.Command) {
	flags := cmd.Flags()
	addMember(m, cmd, flags.String, "plan", "`name` of the plan")
	noPlan := flags.Bool("no-plan", false, "use the policies as they are written")
	m.add(cmd, "no-plan", func(into admin.Members) {
		if *noPlan {
			into["plan"] = ""
		}
	})
	cmd.MarkFlagsMutuallyExclusive("plan", "no-plan")
	addMember(m, cmd, flags.Bool, "blocked", "refuse every check")
	addMember(m, cmd, flags.Bool, "exempt", "allow every check, uncounted")
	addMember(m, cmd, flags.Int, "billing-day", "`day` on which the tenant's month begins")
}

func newPoliciesCommand() *cobra.Command {
	policies := admin.Policies()
	var m members
	return group("policies", "Read and replace policies",
		listOf(policies, "List the policies", "penstock policies list"),
		onEntry(policies, "get POLICY", "Show a policy", "penstock policies get api --json", (*admin.Session).Show),
		operation{
			use: "put POLICY FILE", short: "Create or replace a policy",
			long: `Put takes a policy in JSON, as "get --json" prints it. The FILE - is standard
input. If the policy has changed since that "get", nothing is overwritten.`,
			example: "penstock policies put api api.json",
			args:    cobra.ExactArgs(2), complete: []admin.Kind{policies},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.PutPolicy(ctx, args[0], args[1])
			},
		},
		operation{
			use: "preview POLICY FILE", short: "Count the tenants that putting a policy would refuse now", example: "penstock policies preview api api.json",
			args: cobra.ExactArgs(2), complete: []admin.Kind{policies},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.PreviewPolicy(ctx, args[0], args[1])
			},
		},
		operation{
			use: "set POLICY", short: "Put one policy into dry run, or take it out", example: "penstock policies set api --dry-run",
			args: cobra.ExactArgs(1), complete: []admin.Kind{policies}, check: m.requireOne,
			flags: func(cmd *cobra.Command) {
				addMember(&m, cmd, cmd.Flags().Bool, "dry-run", "count and report, but never refuse")
			},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.Set(ctx, policies, args[0], m.given())
			},
		},
		onEntry(policies, "delete POLICY", "Delete a policy; one in the config file applies again", "penstock policies delete api", (*admin.Session).Delete),
	)
}

func newKeysCommand() *cobra.Command {
	keys := admin.Keys()
	var created, changed members
	return group("keys", "Create and revoke access keys",
		listOf(keys, "List the access keys", "penstock keys list"),
		operation{
			use: "create NAME --role ROLE", short: "Create an access key, and print its secret once",
			long:    "The first key of a server must be an admin. From then on, every request needs a key.",
			example: "penstock keys create shop --role app --namespace shop", args: cobra.ExactArgs(1),
			flags: func(cmd *cobra.Command) {
				addKeyFlags(&created, cmd)
				_ = cmd.MarkFlagRequired("role") // fails only for a flag that is missing
			},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.CreateKey(ctx, args[0], created.given())
			},
		},
		onEntry(keys, "get NAME", "Show an access key, without its secret", "penstock keys get shop", (*admin.Session).Show),
		operation{
			use: "set NAME", short: "Change an access key, and keep its secret", example: "penstock keys set shop --role read",
			args: cobra.ExactArgs(1), complete: []admin.Kind{keys}, check: changed.requireOne,
			flags: func(cmd *cobra.Command) { addKeyFlags(&changed, cmd) },
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.Set(ctx, keys, args[0], changed.given())
			},
		},
		onEntry(keys, "delete NAME", "Revoke an access key at once", "penstock keys delete shop", (*admin.Session).Delete),
	)
}

func addKeyFlags(m *members, cmd *cobra.Command) {
	role := addOptionalChoice(cmd, "role", "what the key may do", "app", "read", "gateway", "admin")
	m.add(cmd, "role", func(into admin.Members) { into["role"] = role.value })
	addMember(m, cmd, cmd.Flags().String, "namespace", "`name` of the namespace that the key works in")
	addMember(m, cmd, cmd.Flags().Bool, "scripts", "let it run Lua")
}

// plain makes an operation without arguments or flags of its own.
func plain(use, short, example string, run func(*admin.Session, context.Context) error) operation {
	return operation{
		use: use, short: short, example: example,
		run: func(ctx context.Context, s *admin.Session, _ []string) error { return run(s, ctx) },
	}
}

func newServerQuestions() []*cobra.Command {
	return []*cobra.Command{
		plain("stats", "Show the server's counters", "penstock stats", (*admin.Session).Stats).command(),
		plain("whoami", "Show the name, role and namespace of the access key", "penstock whoami", (*admin.Session).WhoAmI).command(),
		plain("namespaces", "List the namespaces", "penstock namespaces", (*admin.Session).Namespaces).command(),
	}
}

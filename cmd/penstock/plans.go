package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/admin"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/config"
)

// An allowance is a flag for the limit of a [core.Patch].
type allowance int64

func (a *allowance) String() string { return strconv.FormatInt(int64(*a), 10) }
func (a *allowance) Type() string   { return "number" }

func (a *allowance) Set(text string) error {
	n, err := config.ParseAllowance(text)
	*a = allowance(n)
	return err
}

// put also unsets the members that cannot stand beside it.
func (a *allowance) put(into admin.Members) {
	into["limit"], into["unlimited"] = max(int64(*a), 0), ""
	if int64(*a) == core.Unlimited {
		into["limit"], into["unlimited"] = "", true
	}
	if _, given := into["burst"]; !given && (int64(*a) == core.Unlimited || int64(*a) == core.NoAllowance) {
		into["burst"] = ""
	}
}

func addFigureFlags(m *members, cmd *cobra.Command) {
	var limit allowance
	cmd.Flags().Var(&limit, "limit", "allowance for each period: a `number`, unlimited, or 0 for not in the plan")
	m.add(cmd, "limit", limit.put)
	addMember(m, cmd, cmd.Flags().Int64, "burst", "size of a token bucket")
	m.addMillis(cmd, "period", "length of the period")
}

func newPlansCommand() *cobra.Command {
	var figures members
	names := []admin.Kind{{}, admin.Policies()}
	return group("plans", "Change what a plan allows",
		plain("list", "List what each plan changes", "penstock plans list", (*admin.Session).Plans),
		operation{
			use: "set PLAN POLICY LIMIT", short: "Give one limit other figures for the tenants on a plan",
			example: "penstock plans set pro api rate --limit 200 --burst 400",
			args:    cobra.ExactArgs(3), complete: names, check: figures.requireOne,
			flags: func(cmd *cobra.Command) { addFigureFlags(&figures, cmd) },
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.SetPlan(ctx, args[0], args[1], args[2], figures.given())
			},
		},
		operation{
			use: "delete PLAN POLICY", short: "Take a plan out of a policy", example: "penstock plans delete pro api",
			args: cobra.ExactArgs(2), complete: names,
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.DeletePlan(ctx, args[0], args[1])
			},
		},
	)
}

func newOverridesCommand() *cobra.Command {
	var (
		figures members
		length  time.Duration
		forever bool
	)
	names := []admin.Kind{admin.Tenants(), admin.Policies()}
	override := func(args []string) admin.Override {
		return admin.Override{Tenant: args[0], Policy: args[1], Limit: args[2]}
	}
	return group("overrides", "Give one tenant other figures for one limit",
		operation{
			use: "grant TENANT POLICY LIMIT", short: "Override a limit for a while, or for good",
			long: `Grant replaces the tenant's earlier overrides of the limit, except that a lasting
one stays beneath a temporary one. "penstock tenants get" shows them.`,
			example: "penstock overrides grant acme api rate --limit 500 --for 2h",
			args:    cobra.ExactArgs(3), complete: names,
			flags: func(cmd *cobra.Command) {
				addFigureFlags(&figures, cmd)
				cmd.Flags().Var((*duration)(&length), "for", "how long it lasts")
				cmd.Flags().BoolVar(&forever, "forever", false, "keep it until it is removed")
				cmd.MarkFlagsMutuallyExclusive("for", "forever")
			},
			check: func(args []string) error {
				if length == 0 && !forever {
					return errors.New("say how long it lasts, with --for or --forever")
				}
				return figures.requireOne(args)
			},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				var expires time.Time
				if !forever {
					expires = time.Now().Add(length).Truncate(time.Millisecond)
				}
				return s.Grant(ctx, override(args), figures.given(), expires)
			},
		},
		operation{
			use: "remove TENANT POLICY LIMIT", short: "Remove a tenant's overrides of a limit",
			example: "penstock overrides remove acme api rate", args: cobra.ExactArgs(3), complete: names,
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.Withdraw(ctx, override(args))
			},
		},
	)
}

func newDryRunCommand() *cobra.Command {
	var length duration
	return group("dry-run", "Keep every policy from refusing for a while",
		operation{
			use: "start DURATION", short: "Count and report, but refuse nothing", example: "penstock dry-run start 15m",
			args: cobra.ExactArgs(1),
			check: func(args []string) error {
				if err := length.Set(args[0]); err != nil {
					return fmt.Errorf("%q %w", args[0], err)
				}
				return nil
			},
			run: func(ctx context.Context, s *admin.Session, _ []string) error {
				return s.StartDryRun(ctx, time.Duration(length))
			},
		},
		plain("status", "Show whether a dry run is on", "penstock dry-run status", (*admin.Session).DryRun),
		plain("stop", "Let policies refuse again", "penstock dry-run stop", (*admin.Session).StopDryRun),
	)
}

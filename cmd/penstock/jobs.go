package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/admin"
)

func newJobsCommand() *cobra.Command {
	var (
		payload admin.Content
		key     string
		delay   time.Duration
	)
	queues := []admin.Kind{admin.Queues()}
	list := listOf(admin.Queues(), "List the queues and their depths", "penstock jobs list")
	list.namespaced = true
	return group("jobs", "Watch queues, and requeue dead letters",
		list,
		operation{
			use: "add QUEUE", short: "Enqueue a job", example: `penstock jobs add receipts --body '{"order": 42}' --delay 1m`,
			args: cobra.ExactArgs(1), complete: queues, namespaced: true,
			flags: func(cmd *cobra.Command) {
				addContentFlags(cmd, &payload)
				cmd.MarkFlagsOneRequired("body", "body-file")
				cmd.Flags().StringVar(&key, "once", "", "a `key` that makes later jobs with it duplicates")
				cmd.Flags().Var((*duration)(&delay), "delay", "how long until the job is due")
			},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.Enqueue(ctx, args[0], payload, key, delay)
			},
		},
		operation{
			use: "dead QUEUE", short: "List the jobs that have used up their attempts", example: "penstock jobs dead receipts",
			args: cobra.ExactArgs(1), complete: queues, namespaced: true, max: listRows,
			run: func(ctx context.Context, s *admin.Session, args []string) error { return s.DeadLetters(ctx, args[0]) },
		},
		onLetters("requeue", "Turn dead letters back into jobs", (*admin.Session).Requeue),
		onLetters("discard", "Delete dead letters for good", (*admin.Session).Discard),
	)
}

func onLetters(verb, short string, run func(*admin.Session, context.Context, string, []string) error) operation {
	var all bool
	return operation{
		use: verb + " QUEUE [ID...]", short: short, example: "penstock jobs " + verb + " receipts --all",
		args: cobra.MinimumNArgs(1), complete: []admin.Kind{admin.Queues()}, namespaced: true,
		flags: func(cmd *cobra.Command) { cmd.Flags().BoolVar(&all, "all", false, "every dead letter of the queue") },
		check: func(args []string) error {
			if all == (len(args) > 1) {
				return errors.New("give either the IDs of dead letters or --all")
			}
			return nil
		},
		run: func(ctx context.Context, s *admin.Session, args []string) error {
			return run(s, ctx, args[0], args[1:])
		},
	}
}

func newRevokeCommand() *cobra.Command {
	var token, subject, claims members
	return group("revoke", "Stop accepting JSON Web Tokens",
		operation{
			use: "token JTI", short: "Revoke one token", example: "penstock revoke token 4f1g23a12aa --exp 1893456000",
			args: cobra.ExactArgs(1), namespaced: true,
			flags: func(cmd *cobra.Command) {
				addMember(&token, cmd, cmd.Flags().Int64, "exp", "the token's expiry, in `seconds` since 1970; without it, the revocation is kept for good")
			},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.RevokeToken(ctx, args[0], token.given())
			},
		},
		operation{
			use: "subject SUB", short: "Revoke every token that a user has now", example: "penstock revoke subject ada --keep 30d",
			args: cobra.ExactArgs(1), namespaced: true,
			flags: func(cmd *cobra.Command) {
				subject.addMillis(cmd, "keep", "at least the longest life of a token; without it, the revocation is kept for good")
			},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.RevokeSubject(ctx, args[0], subject.given())
			},
		},
		operation{
			use: "check", short: "Show whether a token with these claims is revoked", namespaced: true,
			example: "penstock revoke check --jti 4f1g23a12aa --sub ada --iat 1798196400",
			flags: func(cmd *cobra.Command) {
				addMember(&claims, cmd, cmd.Flags().String, "jti", "the token's `ID`")
				addMember(&claims, cmd, cmd.Flags().String, "sub", "its `subject`")
				addMember(&claims, cmd, cmd.Flags().Int64, "iat", "when it was issued, in `seconds` since 1970")
				cmd.MarkFlagsOneRequired("jti", "sub")
			},
			run: func(ctx context.Context, s *admin.Session, _ []string) error { return s.Revoked(ctx, claims.given()) },
		},
	)
}

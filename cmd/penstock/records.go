package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/admin"
)

func newRecordsCommand() *cobra.Command {
	var (
		f         admin.RecordFilter
		state     *choice
		response  admin.Response
		headers   []string
		attempt   string
		completed bool
	)
	scope := func(cmd *cobra.Command) {
		cmd.Flags().StringVar(&f.Tenant, "tenant", "", "only this `tenant`'s")
		cmd.Flags().StringVar(&f.Caller, "caller", "", "only this `user`'s")
	}
	scopeAndAttempt := func(cmd *cobra.Command) {
		scope(cmd)
		cmd.Flags().StringVar(&attempt, "attempt-id", "", "the attempt that you looked into, by the `ID` that \"records get\" shows")
		_ = cmd.MarkFlagRequired("attempt-id") // fails only for a flag that is missing
	}
	filter := func(args []string) admin.RecordFilter {
		f.Key = optional(args, 0)
		return f
	}
	cmd := group("records", "Find out whether a request ran, and settle unknown outcomes",
		operation{
			use: "list [KEY]", short: "List idempotency records", example: "penstock records list --state unknown",
			args: cobra.MaximumNArgs(1), namespaced: true, max: listRows,
			flags: func(cmd *cobra.Command) {
				scope(cmd)
				state = addOptionalChoice(cmd, "state", "only those in this state", "pending", "completed", "unknown")
			},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				f.State = state.value
				return s.Records(ctx, filter(args))
			},
		},
		operation{
			use: "get KEY", short: "Show a record and, to an admin, its response", example: "penstock records get pay-42 --tenant acme",
			args: cobra.ExactArgs(1), namespaced: true, flags: scope,
			run: func(ctx context.Context, s *admin.Session, args []string) error { return s.Record(ctx, filter(args)) },
		},
		operation{
			use: "settle KEY --attempt-id ID --status CODE", short: "The request did run: give its retries this response",
			example: "penstock records settle pay-42 --tenant acme --attempt-id 1798196400000001 --status 201 -H 'Content-Type: text/plain' --body paid",
			args:    cobra.ExactArgs(1), namespaced: true,
			flags: func(cmd *cobra.Command) {
				scopeAndAttempt(cmd)
				cmd.Flags().IntVar(&response.Status, "status", 0, "HTTP status `code`")
				_ = cmd.MarkFlagRequired("status") // fails only for a flag that is missing
				cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "a header, as `'Name: value'`; may be repeated")
				addContentFlags(cmd, &response.Body)
			},
			check: func([]string) (err error) {
				response.Header, err = parseHeaders(headers)
				return err
			},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.Settle(ctx, filter(args), attempt, response)
			},
		},
		operation{
			use: "free KEY --attempt-id ID", short: "The request did not run: let its next retry run",
			example: "penstock records free pay-43 --tenant acme --attempt-id 1798196400000002",
			args:    cobra.ExactArgs(1), namespaced: true,
			flags: func(cmd *cobra.Command) {
				scopeAndAttempt(cmd)
				cmd.Flags().BoolVar(&completed, "completed", false, "free a completed record, and drop its response; needs the admin role")
			},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.Free(ctx, filter(args), attempt, completed)
			},
		},
	)
	cmd.Long = cmd.Short + `.

KEY is the client's Idempotency-Key, or the whole key of a record. Where several
records have the client's key, --tenant and --caller must pick one.

Settling and freeing take the attempt_id of the record that you looked at, and
change nothing if the key has had another attempt since.`
	return cmd
}

func addContentFlags(cmd *cobra.Command, c *admin.Content) {
	cmd.Flags().StringVar(&c.Text, "body", "", "the content, as `text`")
	cmd.Flags().Var((*pathFlag)(&c.File), "body-file", "file with the content; - is standard input")
	cmd.MarkFlagsMutuallyExclusive("body", "body-file")
}

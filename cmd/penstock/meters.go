package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/admin"
)

func newMetersCommand() *cobra.Command {
	var q admin.MeterQuery
	var cmd *cobra.Command
	cmd = operation{
		use: "meters", short: "Export what the meters have recorded, by day", namespaced: true,
		example: "penstock meters --tenant acme\npenstock meters --from 2026-01-01 --to 2026-01-31 --csv > january.csv",
		flags: func(cmd *cobra.Command) {
			cmd.Flags().StringVar(&q.From, "from", "", "the first `day`, as in 2026-01-01, in UTC")
			cmd.Flags().StringVar(&q.To, "to", "", "the last `day`")
			cmd.Flags().StringVar(&q.Tenant, "tenant", "", "only this `tenant`")
			cmd.Flags().StringVar(&q.Policy, "policy", "", "only this `policy`")
			cmd.Flags().BoolVar(&q.CSV, "csv", false, "print CSV")
		},
		check: func([]string) error {
			if q.CSV && cmd.Flags().Changed("json") {
				return errors.New("give --csv or --json, not both")
			}
			return nil
		},
		run: func(ctx context.Context, s *admin.Session, _ []string) error { return s.Meters(ctx, q) },
	}.command()
	return cmd
}

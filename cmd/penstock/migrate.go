package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/migrate"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/valkeystore"
)

func newMigrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Copy a data directory into Valkey",
		Long: `Migrate copies the keys, jobs and catalog of a stopped server into Valkey, with
their deadlines, and so that fencing tokens go on growing. Run it before the
first node starts. It overwrites nothing, so it can be run again.`,
		Example: `  penstock migrate --data penstock-data --backend valkey://localhost:6380`,
		Args:    cobra.NoArgs,
	}
	opts := migrate.Options{Dir: "penstock-data"}
	cmd.Flags().Var((*pathFlag)(&opts.Dir), "data", "`directory` to copy")
	url := cmd.Flags().String("backend", "", "`URL` of the Valkey to copy to")
	cmd.Flags().BoolVar(&opts.SkipCollections, "skip-collections", false, "leave Redis collections behind")
	cmd.Flags().BoolVar(&opts.ResetTokens, "reset-tokens", false, "go ahead even if fencing tokens go back, as after a restore")
	logger := addLogFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		opts.Logger = logger()
		target, err := valkeystore.Open(*url, backend.SharedOptions{Logger: opts.Logger})
		if err != nil {
			return err
		}
		defer target.Close()
		r, err := migrate.Run(cmd.Context(), target, opts)
		if err != nil {
			return err
		}
		if r.Skew.Abs() > time.Second {
			opts.Logger.Warn("the directory's clock differs from Valkey's, and every deadline moves by as much", "later_by", r.Skew)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Copied %d keys and %d jobs; %d and %d were there already. Left behind: %d collections.\n",
			r.Copied, r.Jobs.Copied, r.Present, r.Jobs.Present, r.Collections)
		return err
	}
	return cmd
}

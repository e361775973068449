package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/internal/httpx/txtable"
)

func newSQLCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "sql",
		Short:   "Print the SQL that creates the idempotency table in PostgreSQL",
		Example: `  penstock sql | psql "$DATABASE_URL"`,
		Args:    cobra.NoArgs,
	}
	schema := cmd.Flags().String("schema", "", "`name` of the table's schema, in place of the search path")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		_, err := io.WriteString(cmd.OutOrStdout(), txtable.Schema(*schema))
		return err
	}
	return cmd
}

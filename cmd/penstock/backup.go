package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/backup"
	"github.com/penstock-gateway/penstock/cmd/penstock/internal/remote"
	"github.com/penstock-gateway/penstock/engine/core"
)

// addTool adds the log flags, and returns a function that makes the tool.
func addTool(cmd *cobra.Command) func() backup.Tool {
	logger := addLogFlags(cmd)
	return func() backup.Tool { return backup.Tool{Out: cmd.OutOrStdout(), Logger: logger(), Now: time.Now} }
}

func newBackupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a consistent copy of a running server",
		Long: `Backup saves every namespace and the catalog as they are at one instant, while
traffic goes on. FILE is replaced only by a backup that is whole and checked.`,
		Example: `  penstock backup monday.backup
  PENSTOCK_KEY=... penstock backup --url https://penstock.example:8379 monday.backup`,
		Args: cobra.ExactArgs(1),
	}
	var server remote.Server
	addServerFlags(cmd, &server)
	tool := addTool(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error { return server.Validate() }
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return tool().Download(cmd.Context(), server, args[0]) }
	return cmd
}

func newVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify PATH",
		Short: "Check a backup or a data directory",
		Long: `Verify loads a backup, or a data directory that no server is using, as a start
would, and reads every record on disk. It changes nothing, and needs as much
memory as a server would.`,
		Args: cobra.ExactArgs(1),
	}
	tool := addTool(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return tool().Verify(cmd.Context(), args[0]) }
	return cmd
}

func newRestoreCommand() *cobra.Command {
	return copyCommand(backup.Tool.Restore, &cobra.Command{
		Use:   "restore BACKUP NEW-DIR",
		Short: "Make a data directory of a backup",
		Long: `Restore checks a backup, or a copy of a data directory, and writes it to a new
directory. Tokens there start well ahead of those in the backup.`,
		Example: `  penstock restore monday.backup restored && penstock serve --data restored`,
	})
}

func newRepairCommand() *cobra.Command {
	return copyCommand(backup.Tool.Repair, &cobra.Command{
		Use:   "repair DAMAGED NEW-DIR",
		Short: "Salvage a damaged data directory or backup",
		Long: `Repair writes all that can still be read to a new directory, and reports what
was lost. It leaves the damaged files as they are.`,
		Example: `  penstock repair penstock-data repaired > losses.txt`,
	})
}

func copyCommand(run func(backup.Tool, context.Context, string, string) error, cmd *cobra.Command) *cobra.Command {
	cmd.Args = cobra.ExactArgs(2)
	var above int64
	cmd.Flags().Int64Var(&above, "tokens-above", 0, "a `token` that every new one must exceed")
	tool := addTool(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		t := tool()
		t.TokensAbove = core.Token(above)
		return run(t, cmd.Context(), args[0], args[1])
	}
	return cmd
}

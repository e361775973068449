// Penstock gives any HTTP service idempotent replay, per-tenant limits and
// stampede-safe caching. Run "penstock help" for its commands.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	_ "time/tzdata" // calendar quotas must work where the system has no zone files

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx, newRootCommand()))
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "penstock",
		Short: "Idempotent replay, per-tenant limits and stampede-safe caching",
		Long: `Penstock gives any HTTP service idempotent replay, per-tenant limits and
stampede-safe caching.

Settings have variables: --max-memory is PENSTOCK_MAX_MEMORY. The flag wins.
The exit code is 0 on success, 1 on failure, 2 for wrong input, 3 for not found,
4 for a refused access key, 5 for a conflict and 6 for an unavailable server.`,
		Example: `  penstock demo
  penstock serve --config penstock.yaml
  penstock refusals acme`,
		Version:           currentVersion(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return applyEnvironment(cmd) },
	}
	addGroup(root, "Run", newServeCommand(), newProxyCommand(), newDemoCommand(), newConfigCommand(), newExplainCommand())
	addGroup(root, "Limits", newRefusalsCommand(), newUsageCommand(), newCreditsCommand(), newMetersCommand(), newTenantsCommand(), newOverridesCommand(),
		newAPIKeysCommand(), newPlansCommand(), newPoliciesCommand(), newDryRunCommand())
	addGroup(root, "Idempotency, cache and jobs", newRecordsCommand(), newCacheCommand(), newJobsCommand(), newSQLCommand())
	addGroup(root, "Server", append(newServerQuestions(), newKeysCommand(), newRevokeCommand())...)
	addGroup(root, "Data", newBackupCommand(), newRestoreCommand(), newVerifyCommand(), newRepairCommand(), newMigrateCommand())
	root.AddCommand(newVersionCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

// execute runs the command line and returns the exit code. An error from a RunE
// is a failure; any before that, PreRunE's too, is a wrong command line.
func execute(ctx context.Context, root *cobra.Command) int {
	understood := false
	walk(root, func(cmd *cobra.Command) {
		documentEnvironment(cmd)
		nameArguments(cmd)
		refuseUnknownSubcommands(cmd)
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				understood = true
				return run(cmd, args)
			}
		}
	})

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	fmt.Fprintln(root.ErrOrStderr(), "penstock:", unsigned(err))
	if understood {
		return exitCodeOf(err)
	}
	fmt.Fprintf(root.ErrOrStderr(), "Run %q for usage.\n", cmd.CommandPath()+" --help")
	return exitUsage
}

// unsigned drops the program's name, with which the engine's errors start too.
func unsigned(err error) string {
	return strings.ReplaceAll(strings.TrimPrefix(err.Error(), "penstock: "), ": penstock: ", ": ")
}

func walk(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, sub := range cmd.Commands() {
		walk(sub, visit)
	}
}

// nameArguments adds what a command takes to cobra's "accepts 2 arg(s), received 1".
func nameArguments(cmd *cobra.Command) {
	check := cmd.Args
	if check == nil || cmd.Use == cmd.Name() {
		return
	}
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return fmt.Errorf("%w\nUsage: %s", err, cmd.UseLine())
		}
		return nil
	}
}

// refuseUnknownSubcommands keeps "penstock config chekc" from succeeding: below
// the root, cobra answers a misspelt subcommand with help and no error.
func refuseUnknownSubcommands(cmd *cobra.Command) {
	if cmd.HasParent() && !cmd.Runnable() {
		cmd.Args = cobra.NoArgs
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
}

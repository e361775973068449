package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/internal/config"
)

func newConfigCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "config", Short: "Work with config files"}
	cmd.AddCommand(newConfigCheckCommand(), &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of the config file",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := cmd.OutOrStdout().Write(config.Schema())
			return err
		},
	})
	return cmd
}

func newConfigCheckCommand() *cobra.Command {
	var strict bool
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Report what is wrong with a config file",
		Long: `Check reads a config file as serve and proxy do, and reports each fault with
its line and field. A secret that is missing on this machine is only a warning.

It also takes a config file of envoyproxy/ratelimit, and names what Penstock
does not translate.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := config.Load(args[0], config.SecretsOptional)
			if err != nil {
				return err
			}
			for _, warning := range slices.Concat(cfg.Warnings, cfg.GatewayCaveats) {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
			}
			if strict && len(cfg.Warnings) > 0 {
				return errors.New(args[0] + " has warnings")
			}
			counts := fmt.Sprintf("policies: %d, tenants: %d, routes: %d", len(cfg.Policies), len(cfg.Tenants), len(cfg.Routes))
			if n := len(cfg.Envoy.Domains); n > 0 {
				counts += fmt.Sprintf(", ratelimit domains: %d", n)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid (%s)\n", args[0], counts)
			return err
		},
	}
	cmd.Flags().BoolVar(&strict, "strict", false, "fail on warnings too, except those about gateway checks")
	return cmd
}

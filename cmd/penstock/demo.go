package main

import (
	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/demo"
)

func newDemoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a server, a shop and some customers, to watch in the console",
		Long: `Demo runs a server in memory, a small shop that uses it, and customers who retry
their orders, exceed their limits, spend credit and read the catalog. One payment
has an unknown outcome and two jobs are dead, for you to put right. Nothing is stored.`,
		Example: "  penstock demo\n  penstock demo --http 127.0.0.1:0",
		Args:    cobra.NoArgs,
	}
	cfg := demo.Config{HTTP: "127.0.0.1:8379", RESP: "127.0.0.1:0", Shop: "127.0.0.1:0", Version: currentVersion()}
	cmd.Flags().Var((*address)(&cfg.HTTP), "http", "address for the console and REST")
	cmd.Flags().Var((*address)(&cfg.RESP), "resp", "address for RESP; port 0 picks a free one")
	cmd.Flags().Var((*address)(&cfg.Shop), "shop", "address for the shop; port 0 picks a free one")
	logger := addLogFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg.Out, cfg.Logger = cmd.OutOrStdout(), logger()
		return demo.Run(cmd.Context(), cfg)
	}
	return cmd
}

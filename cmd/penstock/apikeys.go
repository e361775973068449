package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/admin"
)

func newAPIKeysCommand() *cobra.Command {
	var key, rotation members
	return group("api-keys", "Manage the keys that your customers send",
		operation{
			use: "create TENANT NAME", short: "Create a key and show its secret, or import one", args: cobra.ExactArgs(2), namespaced: true,
			example: "penstock api-keys create acme production --scopes chat --for 90d",
			flags: func(cmd *cobra.Command) {
				addMember(&key, cmd, cmd.Flags().String, "caller", "`who` the key stands for; the default is its ID")
				addMember(&key, cmd, cmd.Flags().StringSlice, "scopes", "`names` of what it may do, with commas between them")
				var life time.Duration
				cmd.Flags().Var((*duration)(&life), "for", "how long it works; without it, until it is revoked")
				key.add(cmd, "for", func(into admin.Members) { into["expires"] = time.Now().Add(life) })
				addMember(&key, cmd, cmd.Flags().String, "sha256", "import the secret with this `digest`, in hex")
				addMember(&key, cmd, cmd.Flags().String, "prefix", "the `start` of an imported secret")
			},
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.CreateAPIKey(ctx, args[0], args[1], key.given())
			},
		},
		operation{
			use: "list TENANT", short: "List a tenant's keys", example: "penstock api-keys list acme",
			args: cobra.ExactArgs(1), namespaced: true, max: listRows,
			run: func(ctx context.Context, s *admin.Session, args []string) error { return s.APIKeys(ctx, args[0]) },
		},
		operation{
			use: "rotate TENANT ID", short: "Replace a key, and let the old one work for a time", args: cobra.ExactArgs(2), namespaced: true,
			example: "penstock api-keys rotate acme key_m5xw6zdnn5zg4ylm0 --keep 1d",
			flags: func(cmd *cobra.Command) {
				rotation.addMillis(cmd, "keep", "how long the old key goes on working")
			},
			check: rotation.requireOne,
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.RotateAPIKey(ctx, args[0], args[1], rotation.given())
			},
		},
		operation{
			use: "revoke TENANT ID", short: "Delete a key", example: "penstock api-keys revoke acme key_m5xw6zdnn5zg4ylm0",
			args: cobra.ExactArgs(2), namespaced: true,
			run: func(ctx context.Context, s *admin.Session, args []string) error {
				return s.RevokeAPIKey(ctx, args[0], args[1])
			},
		},
		operation{
			use: "verify", short: "Show whose secret is on standard input", example: "penstock api-keys verify < secret.txt", namespaced: true,
			run: func(ctx context.Context, s *admin.Session, _ []string) error { return s.VerifyAPIKey(ctx) },
		},
	)
}

package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/internal/server"
)

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: `Run the server, with RESP on one port and REST and the gateway checks on another.

SIGTERM or Ctrl-C stops it cleanly. SIGHUP reads the config file again.`,
		Example: `  penstock serve
  penstock serve --memory --config penstock.yaml
  penstock serve --http :8379 --config penstock.yaml --tls-cert cert.pem --tls-key key.pem`,
		Args: cobra.NoArgs,
	}
	cfg := server.Config{
		RESP: "127.0.0.1:6379", HTTP: "127.0.0.1:8379", Version: currentVersion(),
		ClaimTimeout: drainTimeout(defaultUpstreamTimeout), DrainTimeout: 10 * time.Second,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var((*address)(&cfg.RESP), "resp", "address for RESP")
	flags.Var((*address)(&cfg.HTTP), "http", "address for REST, gateway checks and health")
	flags.Var((*address)(&cfg.GRPC), "grpc", "address for Envoy's rate limit service; off by default")
	flags.Var((*pathFlag)(&cfg.ConfigFile), "config", "file with policies, tenants, routes and access keys")
	storage := addStorageFlags(cmd)
	flags.Var((*pathFlag)(&cfg.TLSCert), "tls-cert", "PEM file with the certificate for every listener")
	flags.Var((*pathFlag)(&cfg.TLSKey), "tls-key", "PEM file with its private key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	flags.BoolVar(&cfg.Insecure, "insecure", false, "serve other machines even without access keys")
	flags.Var((*duration)(&cfg.ClaimTimeout), "claim-timeout", "time for clients to finish their idempotent requests before a stop")
	flags.Var((*duration)(&cfg.DrainTimeout), "drain-timeout", "time for requests to finish at a stop")
	flags.Var((*duration)(&cfg.RESPIdleTimeout), "resp-idle-timeout", "close RESP connections that stay silent this long; 0 means never")
	withStdin := flags.Bool("stop-with-stdin", false, "stop when standard input ends, so as not to outlive a test that started it")
	logger := addLogFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
		cfg.Node, cfg.Logger, cfg.Reload = storage(), logger(), hangups
		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		if *withStdin {
			go func() {
				_, _ = io.Copy(io.Discard, cmd.InOrStdin()) // an error ends it too
				stop()
			}()
		}
		return server.Run(ctx, cfg)
	}
	return cmd
}

package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/proxy"
	"github.com/penstock-gateway/penstock/internal/server/memory"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

const defaultUpstreamTimeout = time.Minute

// drainTimeout is how long a stop waits by default: for the slowest answer that
// the proxy would wait for, and then for that to be saved.
func drainTimeout(upstreamTimeout time.Duration) time.Duration {
	return max(upstreamTimeout, defaultUpstreamTimeout) + 10*time.Second
}

// proxyFlags are the flags of "penstock proxy".
type proxyFlags struct {
	options    proxy.Options
	service    proxy.Service
	upstream   upstreamURL
	upstreamCA string
	drain      time.Duration

	server, key, serverCA string
	serverTLS             bool
	nearCache             size
	storage               func() node.Config
}

func newProxyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "proxy --listen ADDR [--upstream URL] --config FILE",
		Short: "Put limits, idempotency and a cache in front of an HTTP service",
		Long: `Put limits, idempotency and a cache in front of an HTTP service, as the routes of
the config file say. With --server, proxies share their state. Without it, a
proxy has a store of its own.

SIGTERM or Ctrl-C stops it cleanly. SIGHUP reads the config file again.`,
		Example: `  penstock proxy --listen :8000 --upstream http://127.0.0.1:8080 --config penstock.yaml
  PENSTOCK_KEY=... penstock proxy --listen :8000 --upstream http://127.0.0.1:8080 \
    --config penstock.yaml --server penstock.internal:6379 --server-tls`,
		Args: cobra.NoArgs,
	}
	f := addProxyFlags(cmd)
	logger := addLogFlags(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if f.server == "" && (f.key != "" || f.serverTLS || f.serverCA != "") {
			return errors.New("--key, --server-tls and --server-ca need --server")
		}
		if f.server == "" && f.nearCache.text != "" {
			return errors.New("--near-cache needs --server")
		}
		if f.server != "" && f.service.HTTP != "" {
			return errors.New("--http is for a proxy with its own store; with --server, use the server's HTTP port")
		}
		if f.service.Insecure && f.service.HTTP == "" {
			return errors.New("--insecure needs --http")
		}
		if f.upstream.URL == nil && (f.upstreamCA != "" || f.options.RewriteHost) {
			return errors.New("--upstream-ca and --rewrite-host need --upstream; in the file, an upstream has ca_file and rewrite_host")
		}
		if f.service.DrainTimeout = drainTimeout; cmd.Flags().Changed("drain-timeout") {
			f.service.DrainTimeout = func(time.Duration) time.Duration { return f.drain }
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
		f.service.Reload, f.options.Logger, f.options.Upstream = hangups, logger(), f.upstream.URL
		if f.options.UpstreamTLS, err = proxy.ClientTLS(f.upstreamCA); err != nil {
			return fmt.Errorf("--upstream-ca: %w", err)
		}
		if f.server != "" {
			return f.runWithServer(cmd.Context())
		}
		return f.runEmbedded(cmd.Context())
	}
	return cmd
}

func addProxyFlags(cmd *cobra.Command) *proxyFlags {
	f, flags := new(proxyFlags), cmd.Flags()
	f.options.UpstreamTimeout, f.drain = defaultUpstreamTimeout, drainTimeout(defaultUpstreamTimeout)
	flags.SortFlags = false
	flags.Var((*address)(&f.service.Listen), "listen", "address for clients")
	flags.Var(&f.upstream, "upstream", "the service for routes that name none, such as http://127.0.0.1:8080")
	flags.Var((*pathFlag)(&f.service.ConfigFile), "config", "file with the routes")
	for _, name := range []string{"listen", "config"} {
		_ = cmd.MarkFlagRequired(name) // fails only for a flag that is missing
	}
	flags.Var((*address)(&f.service.Metrics), "metrics", "address for /metrics, /healthz and /readyz; off by default")

	flags.Var((*addresses)(&f.server), "server", "RESP address of the Penstock server to store in, or of several nodes separated by commas")
	flags.StringVar(&f.key, "key", "", "`secret` of an access key for the server; best given in the variable")
	flags.BoolVar(&f.serverTLS, "server-tls", false, "reach the server over TLS")
	flags.Var((*pathFlag)(&f.serverCA), "server-ca", "PEM file with the authority of the server's certificate; implies --server-tls")
	f.nearCache.allowZero = true
	flags.Var(&f.nearCache, "near-cache", "most memory for copies of the server's hot pages; 0 for none (default 32MiB)")
	f.storage = addStorageFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("server", "data", "memory")
	flags.Var((*address)(&f.service.HTTP), "http", "address for the REST API and console of the proxy's own store; off by default")
	flags.BoolVar(&f.service.Insecure, "insecure", false, "serve --http to other machines even without access keys")
	for _, name := range []string{"http", "insecure"} {
		withoutVariable(flags.Lookup(name)) // what is set for a server, as in the image, must not open a proxy's store
	}

	flags.Var((*duration)(&f.options.UpstreamTimeout), "upstream-timeout", "time for the upstream to start an answer; 0 for no limit")
	flags.Var((*pathFlag)(&f.upstreamCA), "upstream-ca", "PEM file with the authority of the upstream's certificate")
	flags.BoolVar(&f.options.RewriteHost, "rewrite-host", false, "send the upstream's name as Host, not the client's")
	flags.Var((*pathFlag)(&f.service.TLSCert), "tls-cert", "PEM file with the certificate for clients")
	flags.Var((*pathFlag)(&f.service.TLSKey), "tls-key", "PEM file with its private key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	flags.Var((*duration)(&f.drain), "drain-timeout", "time for requests to finish at a stop; the default grows with the upstreams' timeouts")
	return f
}

func (f *proxyFlags) runWithServer(ctx context.Context) error {
	options := []penstock.Option{penstock.WithAccessKey(f.key)}
	if f.nearCache.text != "" {
		options = append(options, penstock.WithNearCache(int(f.nearCache.bytes)))
	}
	if f.serverTLS || f.serverCA != "" {
		trusting, err := proxy.ClientTLS(f.serverCA)
		if err != nil {
			return fmt.Errorf("--server-ca: %w", err)
		}
		options = append(options, penstock.WithTLS(trusting))
	}
	client, err := penstock.Dial(ctx, f.server, options...)
	if err != nil {
		return err
	}
	defer client.Close()
	f.options.Store = client
	return proxy.New(f.options).Run(ctx, f.service)
}

func (f *proxyFlags) runEmbedded(ctx context.Context) (err error) {
	storage := f.storage()
	storage.Logger = f.options.Logger
	governor := memory.Govern(storage.MaxMemory)
	defer governor.Close()
	n, err := node.Open(storage)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	governor.Watch(n.Memory)
	if f.options.Store, err = engine.Open("", node.Use(n)); err != nil {
		return err
	}
	f.service.Embedded = n
	return proxy.New(f.options).Run(ctx, f.service)
}

// An upstreamURL is a flag that takes a URL, or a host and port for plain HTTP.
type upstreamURL struct{ URL *url.URL }

func (u *upstreamURL) Type() string { return "url" }

func (u *upstreamURL) String() string {
	if u.URL == nil {
		return ""
	}
	return u.URL.String()
}

func (u *upstreamURL) Set(value string) (err error) {
	u.URL, err = config.ParseUpstream(value)
	return err
}

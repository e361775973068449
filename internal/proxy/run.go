package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/net/netutil"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/listen/certs"
	"github.com/penstock-gateway/penstock/internal/listen/stall"
	"github.com/penstock-gateway/penstock/internal/server"
	"github.com/penstock-gateway/penstock/internal/server/webhook"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

const (
	maxConnections  = 10_000
	apiDrainTimeout = 5 * time.Second
)

// Service says how [Run] serves a proxy.
type Service struct {
	Listen          string // host:port; port 0 picks a free one, which the log shows
	TLSCert, TLSKey string // PEM files; empty for plain HTTP

	ConfigFile string
	Reload     <-chan os.Signal // each value reads ConfigFile again

	// Metrics is the address for metrics and health checks; empty means none.
	Metrics string

	// Embedded is the proxy's own store, which gets the file's policies and
	// tenants. It is nil with a server, which has its own.
	Embedded *node.Node

	// HTTP is the address for the REST API and console of Embedded; empty means
	// none. Insecure serves other machines there even without access keys.
	HTTP     string
	Insecure bool

	// DrainTimeout is how long requests in flight get to finish at a stop, given the
	// longest timeout of an upstream.
	DrainTimeout func(slowest time.Duration) time.Duration
}

// Run serves until ctx ends or the listener fails, and then lets requests finish.
// It fails if that leaves the outcome of any of them unknown.
func (p *Proxy) Run(ctx context.Context, s Service) (err error) {
	defer p.Close()
	logger := p.options.Logger
	var embedded *catalog.Catalog
	if s.Embedded != nil {
		embedded, p.outOfReach = s.Embedded.Catalog, s.HTTP == ""
		p.privateStore = s.Embedded.Backend.Stats().Local
	}
	if s.Metrics != "" {
		p.monitor = newMonitor(s.Embedded) // before the routes, whose resolvers report to it
	}
	loading := []config.Option{config.SecretsOptional}
	if s.HTTP != "" {
		loading = nil // leaving out an access key could leave the API open
		p.api, err = server.NewAPI(s.Embedded, server.Config{
			HTTP: s.HTTP, TLSCert: s.TLSCert, TLSKey: s.TLSKey, Insecure: s.Insecure, DrainTimeout: apiDrainTimeout, Logger: logger,
		})
		if err != nil {
			return err
		}
	}
	var sender webhook.Sender
	defer sender.Close()
	apply := func(cfg *config.Config) error {
		err := p.apply(cfg, embedded)
		if err == nil && s.Embedded != nil {
			sender.Configure(s.Embedded, cfg.Webhook)
		}
		return err
	}
	watcher, err := config.Watch(s.ConfigFile, logger, apply, loading...)
	if err != nil {
		return err
	}
	defer watcher.Close()
	handler, failed := http.Handler(p), make(chan error, 3)
	if p.api != nil {
		var stop func()
		if s.HTTP, stop, err = p.api.Serve(failed); err != nil {
			return err
		}
		defer stop()
	}
	if s.Metrics != "" {
		var stop func() error
		if s.Metrics, stop, err = p.monitor.serve(s.Metrics, logger, failed); err != nil {
			return err
		}
		defer stop() //nolint:errcheck // a scrape that is cut loses nothing
		handler = p.monitor.measure(p)
	}
	listener, err := listen(s, logger)
	if err != nil {
		return err
	}
	front := &http.Server{
		Handler: stall.Streams(handler, stall.Timeout), ConnContext: withCork,
		// Bodies have no deadline: uploads and event streams take as long as they keep moving.
		ReadHeaderTimeout:            10 * time.Second,
		IdleTimeout:                  5 * time.Minute,
		MaxHeaderBytes:               256 << 10,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	defer func() { err = errors.Join(err, p.drain(front, s.DrainTimeout(p.slowest()))) }()
	go func() { failed <- front.Serve(listener) }()
	var fallback string
	if p.options.Upstream != nil {
		fallback = p.options.Upstream.String()
	}
	logger.Info("ready", "listen", listener.Addr().String(), "metrics", s.Metrics, "http", s.HTTP,
		"upstream", fallback, "tls", s.TLSCert != "")
	for {
		select {
		case <-s.Reload:
			_ = watcher.Reload() // it logs the fault and keeps the old config
		case err := <-failed:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

// apply puts all of a config into force, or none of it.
func (p *Proxy) apply(cfg *config.Config, embedded *catalog.Catalog) error {
	if err := cfg.CheckUpstreams(p.options.Upstream != nil); err != nil {
		return err
	}
	table, err := routes.New(cfg, p.options.Logger)
	if err != nil {
		return err
	}
	if embedded != nil {
		if err := p.setCatalog(embedded, cfg); err != nil {
			return err
		}
	}
	if p.api != nil {
		p.api.SetRoutes(table)
	}
	p.SetRoutes(table)
	return nil
}

func (p *Proxy) setCatalog(embedded *catalog.Catalog, cfg *config.Config) error {
	for _, route := range cfg.Routes {
		for _, l := range route.Limits {
			if l.Known == nil {
				return fmt.Errorf("the route on line %d names the policy %q, which is not in the file: add it, or use --server", route.Line, l.Policy)
			}
		}
	}
	static := cfg.Catalog()
	if p.api == nil {
		static.Keys = nil // they are a server's, and some may have been left out
	}
	return embedded.SetStatic(static)
}

func listen(s Service, logger *slog.Logger) (net.Listener, error) {
	var tlsConfig *tls.Config
	if s.TLSCert != "" {
		source, err := certs.Open(s.TLSCert, s.TLSKey, logger)
		if err != nil {
			return nil, err
		}
		tlsConfig = source.Config()
		tlsConfig.NextProtos = []string{"h2", "http/1.1"}
	}
	listener, err := net.Listen("tcp", s.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	listener = netutil.LimitListener(stall.Listener(newLingerListener(listener), stall.Timeout), maxConnections)
	if tlsConfig != nil {
		return tls.NewListener(listener, tlsConfig), nil
	}
	return corkListener{listener}, nil
}

// Package server is the process behind "penstock serve": one node, the listeners
// that lead to it, and the order in which they start and stop.
//
// It may import engine and every folder of internal but proxy and test.
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/internal/gateway/envoy"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/rest"
	"github.com/penstock-gateway/penstock/internal/server/memory"
	"github.com/penstock-gateway/penstock/internal/server/webhook"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/lend"
)

// Config says what to serve.
type Config struct {
	RESP, HTTP string // host:port; port 0 picks a free one, which the log shows
	GRPC       string // likewise, for Envoy's rate limit service; empty means none

	Node       node.Config
	ConfigFile string           // empty means none
	Reload     <-chan os.Signal // each value reads ConfigFile again

	TLSCert, TLSKey string // PEM files that put every listener on TLS
	Insecure        bool   // listen beyond loopback even without access keys

	// RESPIdleTimeout closes RESP connections that stay silent. Zero means never.
	RESPIdleTimeout time.Duration

	// ClaimTimeout is how long a stop is put off for clients that hold idempotency claims.
	ClaimTimeout time.Duration

	// DrainTimeout is how long requests in flight get to finish at a stop.
	DrainTimeout time.Duration

	// Ready, if set, gets the address of each listener by its name once all are open.
	Ready func(addresses map[string]string)

	Version string
	Logger  *slog.Logger
}

// A server is what the endpoints share.
type server struct {
	Config
	node     *node.Node
	http     *rest.Handler
	envoy    *envoy.Server
	webhook  webhook.Sender
	stopping chan struct{}
}

// Run serves until ctx ends or a listener fails. Then it lets claims and requests
// in flight finish, ends parked waits and makes everything durable.
func Run(ctx context.Context, cfg Config) (err error) {
	s := &server{Config: cfg, stopping: make(chan struct{})}
	cfg.Node.Logger = cfg.Logger
	governor := memory.Govern(cfg.Node.MaxMemory)
	defer governor.Close()
	if s.node, err = node.Open(cfg.Node); err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, s.node.Close()); err == nil {
			s.Logger.Info("stopped")
		}
	}()
	governor.Watch(s.node.Memory)
	if err := s.openAPI(); err != nil {
		return err
	}
	s.envoy = envoy.NewServer(s.node)

	defer s.webhook.Close()
	stopWatching, err := s.watchConfig()
	if err != nil {
		return err
	}
	defer stopWatching()
	running, stopped := context.WithCancel(ctx)
	defer stopped()
	go gate.WatchForPauses(running)

	endpoints := []*endpoint{s.respEndpoint(), s.httpEndpoint()}
	if s.GRPC != "" {
		endpoints = append(endpoints, s.grpcEndpoint())
	}
	if err := s.listen(endpoints); err != nil {
		return err
	}
	if !s.node.Shared {
		// Whichever server had the address before may have granted leases, even if
		// it kept no data. It has stopped doing so, or the address would be taken.
		time.Sleep(lend.Lease)
	}
	return s.serve(ctx, endpoints)
}

func (s *server) openAPI() error {
	store, err := engine.Open("", node.Use(s.node))
	if err != nil {
		return err
	}
	s.http = rest.NewHandler(rest.Options{
		Node: s.node, Engine: store, Profiles: profiles(), AnyHost: s.Insecure, Stopping: s.stopping, Logger: s.Logger,
	})
	return nil
}

func (s *server) serve(ctx context.Context, endpoints []*endpoint) error {
	failed := make(chan error, len(endpoints))
	var ready []any
	addresses := map[string]string{}
	for _, d := range endpoints {
		go func() { failed <- d.serve(d.listener) }()
		addresses[d.name] = d.listener.Addr().String()
		ready = append(ready, d.name, addresses[d.name])
	}
	s.Logger.Info("ready", append(ready,
		"data", s.Node.Dir, "max_memory", s.Node.MaxMemory, "backend", cmp.Or(s.Node.Remote, "embedded"),
		"tls", s.TLSCert != "", "access_keys", s.node.Catalog.HasKeys(), "version", s.Version)...)
	if s.Ready != nil {
		s.Ready(addresses)
	}

	var err error
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	s.Logger.Info("stopping")
	s.awaitClaims()
	s.drain(endpoints)
	return err
}

func (s *server) drain(endpoints []*endpoint) {
	close(s.stopping)
	ctx, cancel := context.WithTimeout(context.Background(), s.DrainTimeout)
	defer cancel()
	var wg sync.WaitGroup
	for _, d := range endpoints {
		wg.Go(func() {
			if err := d.shutdown(ctx); err != nil {
				s.Logger.Warn("connections closed before they finished", "listener", d.name, "error", err)
			}
		})
	}
	wg.Wait()
}

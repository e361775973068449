package server

import (
	"context"
	"sync"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
)

// watchConfig applies the config file, and applies it again on each change or
// signal until stop is called.
func (s *server) watchConfig() (stop func(), err error) {
	if s.ConfigFile == "" {
		return func() {}, nil
	}
	watcher, err := config.Watch(s.ConfigFile, s.Logger, s.apply)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			select {
			case <-s.Reload:
				_ = watcher.Reload() // it logs the fault and keeps the old config
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		wg.Wait()
		watcher.Close()
	}, nil
}

// apply puts all of a config into force, or none of it.
func (s *server) apply(cfg *config.Config) error {
	table, err := routes.New(cfg, s.Logger)
	if err != nil {
		return err
	}
	if err := s.node.Catalog.SetStatic(cfg.Catalog()); err != nil {
		return err
	}
	s.http.SetRoutes(table)
	s.node.Backend.SetCaps(cfg.MemoryCaps)
	s.envoy.Configure(cfg.Envoy)
	s.webhook.Configure(s.node, cfg.Webhook)
	if len(cfg.Envoy.Domains) > 0 && s.GRPC == "" {
		s.Logger.Warn("config warning", "warning", "the ratelimit rules do nothing without --grpc")
	}
	return nil
}

package valkeystore

import (
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// At returns the option that puts a node on the deployment that address names.
// Package node cannot open one itself, or every engine would link the driver.
func At(address string) func(*node.Config) {
	return func(cfg *node.Config) {
		cfg.Dir, cfg.MaxMemory, cfg.Remote = "", 0, Redact(address)
		cfg.Connect = func(cfg node.Config, n *node.Node) (backend.Shared, error) {
			return Open(address, Options{Relaxed: cfg.Relaxed, Logger: n.Logger, Stats: n.Stats, Clock: cfg.Clock})
		}
	}
}

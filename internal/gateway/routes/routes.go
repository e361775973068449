// Package routes finds the route of a request, and its tenant and caller. The
// proxy, the gateway checks and "penstock explain" all go by it.
package routes

import (
	"fmt"
	"log/slog"

	"github.com/rs/cors"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/config/match"
	"github.com/penstock-gateway/penstock/internal/httpx/jwtauth"
)

// A Table is the routes of one config. It never changes, and needs no closing.
type Table struct {
	Config   *config.Config
	verifier *jwtauth.Verifier // nil if the config has no jwt section
	reserved []match.Path      // for resolvers
	cors     map[*config.CORS]*cors.Cors

	formMethods []string // nil if no route goes by the method
}

// New returns the table of a config. The logger may be nil.
func New(cfg *config.Config, logger *slog.Logger) (*Table, error) {
	t := &Table{Config: cfg, cors: map[*config.CORS]*cors.Cors{}, formMethods: formMethodsOf(cfg.Routes)}
	t.addCORS(cfg.CORS)
	for i := range cfg.Routes {
		t.addCORS(cfg.Routes[i].CORS)
		if path, ok := cfg.Routes[i].Reserved(); ok {
			t.reserved = append(t.reserved, path)
		}
	}
	if cfg.JWT == nil {
		return t, nil
	}
	options := *cfg.JWT
	options.Logger = logger
	var err error
	if t.verifier, err = jwtauth.New(options); err != nil {
		return nil, fmt.Errorf("jwt: %w; is its secret or key file missing on this machine?", err)
	}
	return t, nil
}

// Inherit keeps the keys for tokens that the table which t replaces has fetched, so
// that a reload locks nobody out while their issuer is down.
func (t *Table) Inherit(previous *Table) {
	if t.verifier != nil && previous.verifier != nil {
		t.verifier.Inherit(previous.verifier)
	}
}

// Package routes finds the route of a request, and its tenant and caller. The
// proxy, the gateway checks and "penstock explain" all go by it.
package routes

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/penstock-gateway/penstock/internal/config"
	"github.com/penstock-gateway/penstock/internal/jwtauth"
	"github.com/penstock-gateway/penstock/internal/problem"
	"github.com/penstock-gateway/penstock/internal/routes/match"
)

// A Table is the routes of one config. It never changes, and needs no closing.
type Table struct {
	Config   *config.Config
	verifier *jwtauth.Verifier // nil if the config has no jwt section
}

// New returns the table of a config. The logger may be nil.
func New(cfg *config.Config, logger *slog.Logger) (*Table, error) {
	t := &Table{Config: cfg}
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

// A Match is the route that a request takes.
type Match struct {
	Route *config.Route // nil if there is none
	Index int           // of Route in the config
	Path  string        // the request's, decoded and cleaned
}

// Unreadable is the answer to a request for which [Find] fails.
func Unreadable() *problem.Problem {
	return problem.New(problem.Malformed, "The request's path cannot be decoded, or hides .. behind %2F.")
}

// Find returns the first route of cfg that matches a request, given its target
// as it was sent. It fails with [match.ErrTarget] if the target cannot be read,
// or climbs from one route to another behind an encoded slash.
func Find(cfg *config.Config, method, host, target string) (Match, error) {
	clean, other, err := match.Readings(target)
	if err != nil {
		return Match{}, err
	}
	// Some frameworks take "post" for POST.
	method, host = strings.ToUpper(method), match.HostName(host)
	m := first(cfg, method, host, clean)
	if other == "" {
		return m, nil
	}
	switch second := first(cfg, method, host, other); {
	case second.Route == nil:
	case m.Route != nil && m.Route != second.Route && strings.Contains(strings.ReplaceAll(other, "%2F", "/")+"/", "/../"):
		// As in /orders/..%2Fhealth: the client would choose whose limits and token rule apply.
		return Match{}, match.ErrTarget
	case m.Route == nil || second.Index <= m.Index:
		return second, nil
	}
	return m, nil
}

// first returns the first route that matches one reading of a request's path.
func first(cfg *config.Config, method, host, path string) Match {
	for i := range cfg.Routes {
		if route := &cfg.Routes[i]; route.Takes(method) && route.Host.Matches(host) && route.Path.Matches(path, cfg.IgnorePathCase) {
			return Match{route, i, path}
		}
	}
	return Match{Path: path}
}

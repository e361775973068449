// Package httpport holds what the server and package api pass each other. These
// types are here so that no other module can call api, whose Go surface is
// therefore free to change.
package httpport

import (
	"log/slog"
	"net/http"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

// Options configure a [Handler]. Only Node and Engine are required.
type Options struct {
	Node   *node.Node     // holds the catalog and the usage history
	Engine *engine.Engine // opened on Node

	// Profiles serves everything under /debug/pprof/, which only an admin reaches.
	Profiles http.Handler

	// AnyHost lets a server without access keys answer to names other than
	// loopback's. A web page can then reach it by DNS rebinding.
	AnyHost bool

	// Stopping is closed when the server begins to stop. Parked waits then end
	// with 503, and so does the readiness check.
	Stopping <-chan struct{}

	Logger *slog.Logger // gets admin changes and failures; nil means slog.Default
}

// A Handler serves the HTTP port.
type Handler interface {
	http.Handler

	// IsCheck reports whether a request is a limit check, which never parks and
	// has a short answer.
	IsCheck(*http.Request) bool

	// SetRoutes replaces the routes of the gateway checks, which let everything
	// pass until it is called. Checks under way finish with the old ones.
	SetRoutes(*routes.Table)
}

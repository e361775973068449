package server

import (
	"github.com/penstock-gateway/penstock/internal/gateway/routes"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

// An API is the HTTP port alone, for a process that has opened a node of its own.
type API struct{ server *server }

// NewAPI returns the API of n, which listens nowhere yet. Of cfg it uses HTTP,
// the TLS files, Insecure, DrainTimeout and Logger.
func NewAPI(n *node.Node, cfg Config) (*API, error) {
	s := &server{Config: cfg, node: n, stopping: make(chan struct{})}
	return &API{s}, s.openAPI()
}

// SetRoutes replaces the routes of the gateway checks.
func (a *API) SetRoutes(table *routes.Table) { a.server.http.SetRoutes(table) }

// Serve listens as a server would, so the node's catalog must have its access
// keys by now. It returns the port's address, and a function that drains it.
func (a *API) Serve(failed chan<- error) (address string, stop func(), err error) {
	d := a.server.httpEndpoint()
	if err := a.server.listen([]*endpoint{d}); err != nil {
		return "", nil, err
	}
	go func() { failed <- d.serve(d.listener) }()
	return d.listener.Addr().String(), func() { a.server.drain([]*endpoint{d}) }, nil
}

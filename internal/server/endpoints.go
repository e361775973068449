package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/listen/stall"
	"github.com/penstock-gateway/penstock/internal/resp"
)

// An endpoint is one protocol on one listener.
type endpoint struct {
	name      string   // of its flag, and of its address in the log
	addr      string   // as given
	protocols []string // offered in a TLS handshake
	most      int      // connections at once; zero where the endpoint counts them itself

	connected func(delta int64) // hears of the connections that most bounds

	serve    func(net.Listener) error
	shutdown func(context.Context) error // drains, and closes what is left when ctx ends

	listener net.Listener
}

func (d *endpoint) bind(addr *net.TCPAddr) error {
	listener, err := net.ListenTCP("tcp", addr)
	if err != nil {
		return err
	}
	d.listener = listener
	if d.most > 0 {
		d.listener = countingListener{netutil.LimitListener(stall.Listener(d.listener, stall.Timeout), d.most), d.connected}
	}
	return nil
}

func (s *server) respEndpoint() *endpoint {
	srv := resp.NewServer(resp.Config{
		Node: s.node, Keys: s.node.Catalog, IdleTimeout: s.RESPIdleTimeout, Logger: s.Logger, Version: s.Version,
	})
	return &endpoint{name: "resp", addr: s.RESP, serve: srv.Serve, shutdown: srv.Shutdown}
}

func (s *server) httpEndpoint() *endpoint {
	srv := &http.Server{
		Handler: stall.Streams(s.http, stall.Timeout),
		// There is no WriteTimeout, as it would cut parked waits short.
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    256 << 10,
		ErrorLog:          slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}
	d := &endpoint{name: "http", addr: s.HTTP, protocols: []string{"h2", "http/1.1"}, most: 10_000, connected: s.connected(stats.HTTP)}
	d.drainHTTP(srv)
	return d
}

func (s *server) grpcEndpoint() *endpoint {
	return &endpoint{
		name: "grpc", addr: s.GRPC, protocols: []string{"h2"}, most: 10_000, connected: s.connected(stats.GRPC),
		serve: s.envoy.Serve, shutdown: s.envoy.Shutdown,
	}
}

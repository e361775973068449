// Shop is a small API that uses all three of Penstock's jobs: orders are
// placed once, quotes are rationed, and the catalog is built once.
//
//	go run ./examples/shop                         # embedded, in memory
//	go run ./examples/shop -data shop-data         # embedded, on disk
//	go run ./examples/shop -server localhost:6379  # shared with other instances
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
)

// A store is the embedded engine or the client of a server.
type store interface {
	core.Limiter
	core.Replays
	core.Cache
	Close() error
}

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "`address` to serve on")
	data := flag.String("data", "", "`directory` for the embedded engine (default: in memory)")
	server := flag.String("server", "", "`address` of a Penstock server, in place of the embedded engine")
	flag.Parse()

	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	if err := run(*listen, *data, *server); err != nil {
		slog.Error("the shop has stopped", "error", err)
		os.Exit(1)
	}
}

func run(listen, data, server string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	store, err := openStore(ctx, data, server)
	if err != nil {
		return err
	}
	err = serve(ctx, listen, newShop(store).routes())
	return errors.Join(err, store.Close())
}

func openStore(ctx context.Context, data, server string) (store, error) {
	switch {
	case server == "":
		return engine.Open(data)
	case data != "":
		return nil, errors.New("give -data or -server, not both")
	}
	return penstock.Dial(ctx, server, penstock.WithAccessKey(os.Getenv("PENSTOCK_KEY")))
}

// serve returns once ctx has ended and the requests in flight are answered.
func serve(ctx context.Context, address string, handler http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	slog.Info("ready", "listen", listener.Addr().String())

	server := &http.Server{Handler: handler, ReadHeaderTimeout: 30 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return server.Shutdown(ctx)
}

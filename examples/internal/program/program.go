// Package program starts and stops the example services. Nothing in it is
// particular to Penstock.
package program

import (
	"context"
	"flag"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// Main parses the flags, adding -listen, and calls run with a context that ends
// on SIGTERM or Ctrl-C. It exits with 1 if run fails.
func Main(run func(context.Context, net.Listener) error) {
	address := flag.String("listen", "127.0.0.1:8080", "`address` to serve on")
	flag.Parse()
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	listener, err := net.Listen("tcp", *address)
	if err == nil {
		err = run(ctx, listener)
	}
	stop()
	if err != nil {
		slog.Error("stopped", "error", err)
		os.Exit(1)
	}
}

// Serve returns once ctx has ended and the requests in flight are answered.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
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

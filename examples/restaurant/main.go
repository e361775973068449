// Restaurant is a small service that uses Penstock's locks, jobs, events, cache
// and revocation together, beside an SQLite database. See README.md.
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
	"path/filepath"
	"syscall"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "`address` to serve on")
	data := flag.String("data", "restaurant-data", "`directory` for the database and the embedded engine")
	server := flag.String("server", "", "`address` of a Penstock server, in place of the embedded engine")
	flag.Parse()

	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
	if err := run(*listen, *data, *server); err != nil {
		slog.Error("the restaurant has closed", "error", err)
		os.Exit(1)
	}
}

func run(listen, data, server string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	r := &restaurant{password: os.Getenv("STAFF_PASSWORD"), secret: []byte(os.Getenv("JWT_SECRET")), relayGap: time.Second}
	if r.password == "" || len(r.secret) < 32 {
		return errors.New("set STAFF_PASSWORD, and JWT_SECRET to 32 bytes or more")
	}
	var err error
	if r.db, err = openDatabase(ctx, data); err != nil {
		return err
	}
	defer r.db.Close()
	if server == "" {
		r.store, err = engine.Open(filepath.Join(data, "penstock"))
	} else {
		r.store, err = penstock.Dial(ctx, server, penstock.WithAccessKey(os.Getenv("PENSTOCK_KEY")))
	}
	if err != nil {
		return err
	}
	defer r.store.Close()

	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	slog.Info("ready", "listen", listener.Addr().String())
	return r.open(ctx, listener)
}

// open runs every part of the restaurant, until ctx ends or one of them fails.
func (r *restaurant) open(ctx context.Context, listener net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r.closing, r.ordered = ctx, make(chan struct{}, 1)
	parts := []func(context.Context) error{r.relay, r.cook, func(ctx context.Context) error { return r.serve(ctx, listener) }}
	ended := make(chan error)
	for _, part := range parts {
		go func() { ended <- part(ctx) }()
	}
	var err error
	for range parts {
		err = errors.Join(err, <-ended)
		stop()
	}
	return err
}

func (r *restaurant) serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{Handler: r.routes(), ReadHeaderTimeout: 30 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return server.Shutdown(context.WithoutCancel(ctx))
	}
}

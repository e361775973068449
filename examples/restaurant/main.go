// Restaurant is a small service that uses Penstock's locks, jobs, events, cache
// and revocation together, beside an SQLite database. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/examples/internal/program"
)

func main() {
	data := flag.String("data", "restaurant-data", "`directory` for the database and the embedded engine")
	server := flag.String("server", "", "`address` of a Penstock server, in place of the embedded engine")
	program.Main(func(ctx context.Context, listener net.Listener) error { return run(ctx, listener, *data, *server) })
}

func run(ctx context.Context, listener net.Listener, data, server string) error {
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
	return r.open(ctx, listener)
}

// open runs every part of the restaurant, until ctx ends or one of them fails.
func (r *restaurant) open(ctx context.Context, listener net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	r.closing, r.ordered = ctx, make(chan struct{}, 1)
	serve := func(ctx context.Context) error { return program.Serve(ctx, listener, r.routes()) }
	parts := []func(context.Context) error{r.relay, r.cook, serve}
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

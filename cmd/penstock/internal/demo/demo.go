// Package demo is "penstock demo": a server, a shop that reaches it as any
// service would, and customers who give the console something to show.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/internal/server"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

// Config says where the demo listens. Port 0 picks a free one.
type Config struct {
	HTTP, RESP, Shop string

	Version string
	Out     io.Writer // gets the directions
	Logger  *slog.Logger
}

// Run runs the demo until ctx ends.
func Run(ctx context.Context, cfg Config) error {
	// The server outlives ctx, so that the shop can finish its requests.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	ready, stopped := make(chan map[string]string, 1), make(chan error, 1)
	go func() {
		stopped <- server.Run(serving, server.Config{
			HTTP: cfg.HTTP, RESP: cfg.RESP, Node: node.Config{Catalog: demoCatalog(), MaxMemory: 256 << 20},
			DrainTimeout: time.Second, Version: cfg.Version, Logger: cfg.Logger,
			Ready: func(addresses map[string]string) { ready <- addresses },
		})
	}()
	select {
	case err := <-stopped:
		return err
	case addresses := <-ready:
		cfg.HTTP, cfg.RESP = addresses["http"], addresses["resp"]
	}
	err := trade(ctx, cfg)
	if ctx.Err() != nil {
		err = nil // it was stopped while it started
	}
	stop()
	return errors.Join(err, <-stopped)
}

// trade runs the shop, its worker and its customers.
func trade(ctx context.Context, cfg Config) error {
	store, err := penstock.Dial(ctx, cfg.RESP, penstock.WithTimeout(30*time.Second))
	if err != nil {
		return err
	}
	defer store.Close()
	listener, err := net.Listen("tcp", cfg.Shop)
	if err != nil {
		return fmt.Errorf("--shop: %w", err)
	}
	cfg.Shop = listener.Addr().String()

	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &shop{store: store}
	web := &http.Server{Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second}
	defer func() {
		finish, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = web.Shutdown(finish) // the demo keeps nothing that a cut request could spoil
	}()
	wg.Go(func() { _ = web.Serve(listener) }) // the customers notice if it fails
	wg.Go(func() { s.sendReceipts(ctx, cfg.Logger) })

	secret, err := openAccounts(ctx, store)
	if err != nil {
		return fmt.Errorf("the accounts could not be opened: %w", err)
	}
	c := newCustomers("http://"+cfg.Shop, secret)
	defer c.client.CloseIdleConnections()
	if err := c.setScene(ctx); err != nil {
		return fmt.Errorf("the shop failed: %w", err)
	}
	fmt.Fprintf(cfg.Out, directions, cfg.HTTP, cfg.Shop, cfg.RESP)
	c.keepShopping(ctx)
	return nil
}

const directions = `
Console  http://%[1]s/
Shop     http://%[2]s/catalog
RESP     %[3]s

Look around the console, or use another terminal:

  export PENSTOCK_URL=http://%[1]s

Why is globex getting 429s? http://%[1]s/#tenants?tenant=globex
  penstock refusals globex
  penstock tenants set globex --plan pro

Did acme's payment pay-42 run? http://%[1]s/#idempotency?tenant=acme&key=pay-42
  penstock records get pay-42 --tenant acme
Settle it, with the attempt_id that this shows as ID:
  penstock records settle pay-42 --tenant acme --attempt-id ID --status 201 --body paid

What has acme used, and what is left of its credit? http://%[1]s/#tenants?tenant=acme

What is cached, and which receipts were never sent?
  penstock cache list
  penstock jobs dead receipts
  penstock jobs requeue receipts --all

Ctrl-C stops the demo.

`

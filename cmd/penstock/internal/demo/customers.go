package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// customers make the shop's traffic.
type customers struct {
	shop   string
	apiKey string // acme's
	client *http.Client
}

func newCustomers(shop, apiKey string) *customers {
	return &customers{shop, apiKey, &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}}
}

// setScene makes everything that the directions point at exist before they show.
func (c *customers) setScene(ctx context.Context) error {
	return errors.Join(
		c.order(ctx, "acme.bob", crashedOrder, 1),
		c.order(ctx, "acme.ann", bouncedOrder, 2),
		c.order(ctx, "acme.ann", lostOrder, 2),
		c.browse(ctx, 5),
		c.browse(ctx, 5),
		c.chat(ctx),
		c.quote(ctx, "hooli.gavin"),
		together(40, func() error { return c.quote(ctx, "globex.gil") }),
	)
}

// keepShopping goes on until ctx ends. Only globex asks for more than its plan allows.
func (c *customers) keepShopping(ctx context.Context) {
	var wg sync.WaitGroup
	every := func(mean time.Duration, visit func() error) {
		wg.Go(func() {
			for timing.Sleep(ctx, mean/2+mathrand.N(mean)) {
				_ = visit() // a customer who is turned away comes back
			}
		})
	}
	every(100*time.Millisecond, func() error { return c.quote(ctx, "globex.gil") })
	every(80*time.Millisecond, func() error { return c.quote(ctx, "acme.bob") })
	every(400*time.Millisecond, func() error { return c.quote(ctx, "initech.ida") })
	every(300*time.Millisecond, func() error { return c.browse(ctx, 1+mathrand.N(8)) })
	every(time.Second, func() error { return c.order(ctx, "acme.ann", "pay-"+rand.Text()[:8], 1+mathrand.N(3)) })
	every(time.Second, func() error { return c.chat(ctx) })
	wg.Wait()
}

// order sends one order several times, as a client on a bad network does.
func (c *customers) order(ctx context.Context, user, key string, times int) (err error) {
	for range times {
		header := http.Header{"Authorization": {"Bearer " + user}, "Idempotency-Key": {key}, "Content-Type": {"application/json"}}
		err = errors.Join(err, c.send(ctx, http.MethodPost, "/orders", header, `{"sku":"valve","quantity":2}`))
	}
	return err
}

func (c *customers) quote(ctx context.Context, user string) error {
	return c.send(ctx, http.MethodGet, "/quote", http.Header{"Authorization": {"Bearer " + user}}, "")
}

func (c *customers) chat(ctx context.Context) error {
	return c.send(ctx, http.MethodPost, "/chat", http.Header{"Authorization": {"Bearer " + c.apiKey}}, "")
}

func (c *customers) browse(ctx context.Context, readers int) error {
	return together(readers, func() error { return c.send(ctx, http.MethodGet, "/catalog", http.Header{}, "") })
}

func (c *customers) send(ctx context.Context, method, path string, header http.Header, body string) error {
	req, err := http.NewRequestWithContext(ctx, method, c.shop+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header = header
	res, err := c.client.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	_, err = io.Copy(io.Discard, res.Body)
	return err
}

func together(n int, visit func() error) error {
	errs := make([]error, n)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() { errs[i] = visit() })
	}
	wg.Wait()
	return errors.Join(errs...)
}

// Package penstock is the Go client of a Penstock server. A [Client] meets the
// same interfaces as the embedded engine, so the middleware runs on either.
//
// Calls from all goroutines share one connection and are pipelined. A call that
// waits for another caller, or moves a large value, gets a connection of its own.
// Errors are those of package core; an outage is [core.ErrUnavailable].
package penstock

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/keycache"
	"github.com/penstock-gateway/penstock/internal/base/retry"
)

// A Client is safe for concurrent use. A program needs only one.
type Client struct {
	settings
	retries
	links   *links
	peeks   *peeks
	near    *nearCache
	watcher *watcher
	keys    *keycache.Cache
}

// retries are the calls that middleware repeats in the background.
type retries = retry.Owner

type settings struct {
	key      string
	tls      *tls.Config
	timeout  time.Duration
	nearSize int
}

// An Option configures [Dial].
type Option func(*settings)

// WithAccessKey sets the secret of an access key.
func WithAccessKey(secret string) Option { return func(s *settings) { s.key = secret } }

// WithTLS makes the client speak TLS. A nil config trusts the system's roots.
func WithTLS(config *tls.Config) Option {
	return func(s *settings) {
		if s.tls = config; config == nil {
			s.tls = new(tls.Config)
		}
	}
}

// WithTimeout sets the deadline of calls whose context has none; a call's own
// Wait comes on top. It is also how long the server must be unreachable before
// calls fail at once. The default is 3 seconds.
func WithTimeout(d time.Duration) Option { return func(s *settings) { s.timeout = d } }

// WithNearCache sets how many bytes the client may spend on copies of hot cache
// entries, which it serves without a round trip. An invalidation returns only
// when no process serves the old value. The default is 32 MiB, and zero keeps none.
func WithNearCache(bytes int) Option { return func(s *settings) { s.nearSize = bytes } }

// Dial returns a client of the server at addr, a host and port. Several
// addresses, separated by commas, must be nodes of one store: the client uses
// the first that answers, and moves on when it fails or loses its Valkey.
//
// A server that is down is no error, since the client connects when it can.
// One that refuses the access key or has a bad certificate is.
func Dial(ctx context.Context, addr string, options ...Option) (*Client, error) {
	s := settings{timeout: 3 * time.Second, nearSize: defaultNearSize}
	for _, option := range options {
		option(&s)
	}
	if s.timeout <= 0 {
		return nil, &core.InvalidError{Field: "timeout", Reason: "must be positive"}
	}
	if s.nearSize < 0 {
		return nil, &core.InvalidError{Field: "near cache", Reason: "must not be negative"}
	}
	addrs := strings.Split(addr, ",")
	for i := range addrs {
		addrs[i] = strings.TrimSpace(addrs[i])
		if _, port, err := net.SplitHostPort(addrs[i]); err != nil || port == "" || strings.Contains(addrs[i], "/") {
			return nil, &core.InvalidError{Field: "address", Reason: fmt.Sprintf("must be HOST:PORT, not %q", addrs[i])}
		}
	}

	c := &Client{settings: s, retries: retry.NewOwner(), links: newLinks(addrs, s), peeks: &peeks{next: make(map[string]*peek)}}
	c.near = &nearCache{limit: s.nearSize, copies: make(map[string]*nearCopy)}
	c.watcher = newWatcher(c.near, c.links)
	c.keys = c.newKeyCache()
	first, _ := c.links.probe()
	select {
	case <-first.done:
		if errors.Is(first.err, core.ErrDenied) {
			c.links.close()
			return nil, first.err
		}
	case <-ctx.Done():
	}
	return c, nil
}

// Ping returns nil if the server answers and accepts the access key.
func (c *Client) Ping(ctx context.Context) error {
	_, err := c.do(ctx, newCommand(repeatable, "PING"))
	return err
}

// Close closes the connections. Waiting and later calls fail with
// [core.ErrUnavailable].
//
// It first waits up to 20 seconds for writes that middleware is still retrying.
// Its error counts those that never landed.
func (c *Client) Close() error {
	defer c.links.close()
	c.watcher.close()
	return retry.Of(c).Close()
}

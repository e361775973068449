package penstock_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/access"
	"github.com/penstock-gateway/penstock/internal/catalog"
	"github.com/penstock-gateway/penstock/internal/conformance"
	"github.com/penstock-gateway/penstock/internal/node"
	"github.com/penstock-gateway/penstock/internal/resp"
	"github.com/penstock-gateway/penstock/internal/testkit"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// serve puts a node on a real socket, with TLS if config is set.
func serve(t *testing.T, n *node.Node, config *tls.Config) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	server := resp.NewServer(resp.Config{Node: n, Keys: n.Catalog})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { must(t, server.Shutdown(context.Background())) })
	return listener.Addr().String()
}

func dial(t *testing.T, addr string, options ...penstock.Option) *penstock.Client {
	t.Helper()
	client, err := penstock.Dial(t.Context(), addr, append([]penstock.Option{penstock.WithTimeout(testkit.Patience)}, options...)...)
	must(t, err)
	t.Cleanup(func() { must(t, client.Close()) })
	return client
}

func TestConformance(t *testing.T) {
	conformance.Run(t, func(t *testing.T) conformance.Harness {
		n, harness := conformance.Embedded(t, "")
		harness.Store = dial(t, serve(t, n, nil))
		return harness
	})
}

func TestDialRefusesWhatCanNeverWork(t *testing.T) {
	for _, addr := range []string{"", "localhost", "redis://localhost:6379", "localhost:6379,"} {
		_, err := penstock.Dial(t.Context(), addr)
		wantErr(t, err, core.ErrInvalid)
	}
}

func TestKeysAndTLS(t *testing.T) {
	const secret = "a secret of some length"
	n, _ := conformance.Embedded(t, "")
	must(t, n.Catalog.SetStatic(catalog.Static{Keys: []catalog.Key{{Name: "shop", Role: access.App, Secret: secret}}}))
	ca := testkit.NewCA(t)
	cert, err := tls.LoadX509KeyPair(ca.Issue("server"))
	must(t, err)
	addr := serve(t, n, &tls.Config{Certificates: []tls.Certificate{cert}})

	trusting := penstock.WithTLS(ca.ClientConfig())
	for name, options := range map[string][]penstock.Option{
		"no key":            {trusting},
		"wrong key":         {trusting, penstock.WithKey("another secret, as long")},
		"unknown authority": {penstock.WithTLS(nil), penstock.WithKey(secret)},
	} {
		if _, err := penstock.Dial(t.Context(), addr, options...); !errors.Is(err, core.ErrDenied) || errors.Is(err, core.ErrUnavailable) {
			t.Errorf("%s: %v", name, err)
		}
	}

	client := dial(t, addr, trusting, penstock.WithKey(secret))
	must(t, client.Ping(t.Context()))
	wantErr(t, client.Reset(t.Context(), hourly), core.ErrDenied)
}

func TestCloseEndsWaitingCalls(t *testing.T) {
	n, harness := conformance.Embedded(t, "")
	client := dial(t, serve(t, n, nil))
	_, err := client.Get(t.Context(), "page", core.Lookup{})
	must(t, err)
	done := make(chan error)
	go func() {
		_, err := client.Get(t.Context(), "page", core.Lookup{Wait: time.Hour})
		done <- err
	}()
	harness.AwaitParked(1)
	must(t, client.Close())
	wantErr(t, <-done, core.ErrUnavailable)
	wantErr(t, client.Ping(t.Context()), core.ErrUnavailable)
}

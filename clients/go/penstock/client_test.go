package penstock_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/resp"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/test/conformance"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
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
	return serveWith(t, resp.Config{Node: n, Keys: n.Catalog}, config)
}

func serveWith(t *testing.T, options resp.Config, config *tls.Config) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	server := resp.NewServer(options)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { must(t, server.Shutdown(context.Background())) })
	return listener.Addr().String()
}

func dial(t *testing.T, addr string, options ...penstock.Option) *penstock.Client {
	t.Helper()
	client, err := penstock.Dial(t.Context(), addr, append([]penstock.Option{penstock.WithTimeout(testkit.Timeout)}, options...)...)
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

func TestTheHTTPPortIsNamedAsTheCause(t *testing.T) {
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	client := dial(t, web.Listener.Addr().String(), penstock.WithTimeout(100*time.Millisecond))
	testkit.Eventually(t, "an error that names the cause", func() bool {
		err := client.Ping(t.Context())
		return errors.Is(err, core.ErrUnavailable) && strings.Contains(err.Error(), "answers HTTP")
	})
}

func TestAnUnknownPolicyIsNamedOnce(t *testing.T) {
	n, _ := conformance.Embedded(t, "")
	_, err := dial(t, serve(t, n, nil)).Check(t.Context(), core.Subject{Policy: "missing", Tenant: "acme"}, core.Charge{})
	if want := `penstock: unknown policy "missing"`; !errors.Is(err, core.ErrUnknownPolicy) || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestNoConnectionForAWaitIsAnOutage(t *testing.T) {
	n, _ := conformance.Embedded(t, "")
	client := dial(t, serveWith(t, resp.Config{Node: n, Keys: n.Catalog, MaxConnections: 1}, nil))
	_, err := client.Begin(t.Context(), "k", core.Request{Fingerprint: "f"})
	must(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err = client.Begin(ctx, "k", core.Request{Fingerprint: "f", Wait: time.Minute})
	wantErr(t, err, core.ErrUnavailable)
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
		"wrong key":         {trusting, penstock.WithAccessKey("another secret, as long")},
		"unknown authority": {penstock.WithTLS(nil), penstock.WithAccessKey(secret)},
	} {
		if _, err := penstock.Dial(t.Context(), addr, options...); !errors.Is(err, core.ErrDenied) || errors.Is(err, core.ErrUnavailable) {
			t.Errorf("%s: %v", name, err)
		}
	}

	client := dial(t, addr, trusting, penstock.WithAccessKey(secret))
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

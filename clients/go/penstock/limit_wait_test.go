package penstock_test

import (
	"bytes"
	"context"
	"net"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/resp"
	"github.com/penstock-gateway/penstock/internal/test/conformance"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var oneSlot = core.Subject{Policy: "vendor", Limits: []core.Limit{
	{Name: "slots", Algorithm: core.Concurrency, Limit: 1, Period: time.Hour},
	{Name: "calls", Limit: 100, Period: time.Hour},
}}

// A slowListener calls beforeReply whenever the server is about to write an allowed check.
type slowListener struct {
	net.Listener
	beforeReply func()
}

func (l slowListener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	return &slowConn{c, l.beforeReply}, err
}

type slowConn struct {
	net.Conn
	beforeReply func()
}

func (c slowConn) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("allowed")) {
		c.beforeReply()
	}
	return c.Conn.Write(p)
}

func TestATurnThatComesAsItsCallerGivesUpIsGivenBack(t *testing.T) {
	n, _ := conformance.Embedded(t, "")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, giveUp := context.WithCancel(t.Context())
	server, gone := resp.NewServer(resp.Config{Node: n}), make(chan struct{})
	go func() { _ = server.Serve(&slowListener{listener, func() { giveUp(); <-gone }}) }()
	defer func() { must(t, server.Shutdown(context.Background())) }()

	client := dial(t, listener.Addr().String())
	_, err = client.Check(ctx, oneSlot, core.Charge{Wait: time.Hour})
	close(gone)
	wantErr(t, err, context.Canceled)
	testkit.Eventually(t, "the permit and the charge to be given back", func() bool {
		u, err := client.Usage(t.Context(), oneSlot)
		return err == nil && u.Limits[0].Used == 0 && u.Limits[1].Used == 0
	})
}

func TestAServerThatStopsEndsItsWaitsAndEmptiesTheirLines(t *testing.T) {
	t.Parallel()
	n, h := conformance.Embedded(t, "")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server := resp.NewServer(resp.Config{Node: n})
	go func() { _ = server.Serve(listener) }()
	client, other := dial(t, listener.Addr().String()), dial(t, serve(t, n, nil))
	held, err := client.Check(t.Context(), oneSlot, core.Charge{})
	must(t, err)

	waiter := dial(t, listener.Addr().String(), penstock.WithTimeout(3*time.Second))
	ended := make(chan error, 1)
	go func() {
		_, err := waiter.Check(t.Context(), oneSlot, core.Charge{Wait: time.Hour})
		ended <- err
	}()
	h.AwaitParked(1)
	must(t, server.Shutdown(t.Context()))
	wantErr(t, <-ended, core.ErrUnavailable)
	must(t, other.ReleasePermit(t.Context(), oneSlot, held.Permit))
	if d, err := other.Check(t.Context(), oneSlot, core.Charge{}); err != nil || !d.Allowed() {
		t.Fatalf("the next check got %s, %v", d.Outcome, err)
	}
}

package valkeystore_test

import (
	"context"
	"net"
	"testing"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/internal/resp"
	"github.com/penstock-gateway/penstock/internal/test/conformance"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func harness(t *testing.T, v *testkit.Valkey) (member, conformance.Harness) {
	clock := new(conformance.Clock)
	m := join(t, private(v), engine.WithClock(clock.Now), engine.WithPolicies(conformance.Policies()...))
	return m, conformance.Harness{Store: m.Engine, Advance: clock.Advance, AwaitParked: func(calls int) { m.awaitParked(t, calls) }}
}

func TestConformance(t *testing.T) {
	onBoth(t, func(t *testing.T, v *testkit.Valkey) {
		conformance.Run(t, func(t *testing.T) conformance.Harness {
			_, h := harness(t, v)
			return h
		})
	})
}

// A command that the clients use might be refused as needing the embedded back end.
func TestConformanceThroughRESP(t *testing.T) {
	t.Parallel()
	v := testkit.StartValkey(t)
	conformance.Run(t, func(t *testing.T) conformance.Harness {
		m, h := harness(t, v)
		listener, server := must(net.Listen("tcp", "127.0.0.1:0"))(t), resp.NewServer(resp.Config{Node: m.node})
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(func() { testkit.NoError(t, server.Shutdown(context.Background())) })
		h.Store = dial(t, &testkit.Server{RESP: listener.Addr().String()})
		return h
	})
}

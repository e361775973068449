package valkeystore_test

import (
	"testing"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/internal/conformance"
	"github.com/penstock-gateway/penstock/internal/testkit"
)

func TestConformance(t *testing.T) {
	onBoth(t, func(t *testing.T, v *testkit.Valkey) {
		conformance.Run(t, func(t *testing.T) conformance.Harness {
			clock := new(conformance.Clock)
			m := join(t, private(v), engine.WithClock(clock.Now), engine.WithPolicies(conformance.Policies()...))
			return conformance.Harness{Store: m.Engine, Advance: clock.Advance, AwaitParked: func(calls int) { m.awaitParked(t, calls) }}
		})
	})
}

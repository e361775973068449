package penstock_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/conformance"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var hourly = core.Subject{Policy: "p", Tenant: "acme", Limits: []core.Limit{{Name: "hourly", Limit: 100, Period: time.Hour}}}

func behindRelay(t *testing.T) (*testkit.Relay, conformance.Harness) {
	n, harness := conformance.Embedded(t, "")
	return testkit.NewRelay(t, serve(t, n, nil)), harness
}

// loseReply makes a call whose first reply is lost.
func loseReply(t *testing.T, relay *testkit.Relay, client *penstock.Client, call func() error) error {
	must(t, client.Ping(t.Context()))
	relay.LoseReply()
	return call()
}

func TestALostReplyNeverCountsTwice(t *testing.T) {
	relay, _ := behindRelay(t)
	client, ctx := dial(t, relay.Addr), t.Context()
	check := func(id string) func() error {
		return func() error {
			_, err := client.Check(ctx, hourly, core.Charge{ID: id})
			return err
		}
	}
	must(t, loseReply(t, relay, client, check("with an ID it is sent again")))
	if err := loseReply(t, relay, client, check("")); !errors.Is(err, core.ErrUnavailable) || errors.Is(err, core.ErrNotSent) {
		t.Errorf("a charge without an ID: %v", err)
	}
	if usage, err := client.Usage(ctx, hourly); err != nil || usage.Limits[0].Used != 2 {
		t.Errorf("two charges counted as %+v (%v)", usage, err)
	}

	var claim core.Claim
	begin := func() (err error) {
		if claim, err = client.Begin(ctx, "order", core.Request{Fingerprint: "fp"}); claim.State != core.Acquired {
			t.Errorf("the claim is %+v (%v)", claim, err)
		}
		return err
	}
	must(t, loseReply(t, relay, client, begin))
	must(t, loseReply(t, relay, client, func() error { return client.Abort(ctx, "order", claim.Token) }))
	must(t, begin())
	must(t, loseReply(t, relay, client, func() error { return client.Complete(ctx, "order", claim.Token, []byte("done")) }))
}

func TestStartsWhileTheServerIsDownAndWaitsForIt(t *testing.T) {
	relay, _ := behindRelay(t)
	relay.Cut()
	client := dial(t, relay.Addr)

	brief, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	err := client.Ping(brief)
	wantErr(t, err, core.ErrUnavailable)
	wantErr(t, err, core.ErrNotSent)

	done := make(chan error)
	go func() {
		_, err := client.Check(t.Context(), hourly, core.Charge{})
		done <- err
	}()
	relay.Restore()
	must(t, <-done)
}

func TestAWaitRidesOutAReconnection(t *testing.T) {
	relay, harness := behindRelay(t)
	client, ctx := dial(t, relay.Addr), t.Context()
	first, err := client.Begin(ctx, "order", core.Request{Fingerprint: "fp"})
	must(t, err)
	done := make(chan string)
	go func() {
		claim, err := client.Begin(ctx, "order", core.Request{Fingerprint: "fp", Wait: time.Hour})
		if err != nil {
			t.Error(err)
		}
		done <- string(claim.Result)
	}()
	harness.AwaitParked(1)
	relay.Cut()
	harness.AwaitParked(0)
	relay.Restore()
	must(t, client.Complete(ctx, "order", first.Token, []byte("paid")))
	if got := <-done; got != "paid" {
		t.Errorf("the waiter got %q", got)
	}
}

func TestTheBreakerOpensAndCloses(t *testing.T) {
	for name, fail := range map[string]func(*testkit.Relay){"cut": (*testkit.Relay).Cut, "stalled": (*testkit.Relay).Stall} {
		t.Run(name, func(t *testing.T) {
			relay, _ := behindRelay(t)
			client := dial(t, relay.Addr, penstock.WithTimeout(200*time.Millisecond))
			fail(relay)
			wantErr(t, client.Ping(t.Context()), core.ErrUnavailable)

			// This call has all the time in the world, so only the breaker can end it.
			patient, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
			defer cancel()
			if err := client.Ping(patient); !errors.Is(err, core.ErrUnavailable) || patient.Err() != nil {
				t.Fatalf("got %v with the context at %v", err, patient.Err())
			}
			relay.Restore()
			testkit.Eventually(t, "the breaker to close", func() bool { return client.Ping(t.Context()) == nil })
		})
	}
}

func TestMovesOnToTheNextAddress(t *testing.T) {
	n, _ := conformance.Embedded(t, "")
	addr := serve(t, n, nil)
	first, second := testkit.NewRelay(t, addr), testkit.NewRelay(t, addr)
	client := dial(t, first.Addr+", "+second.Addr)
	for _, relay := range []*testkit.Relay{first, second} {
		relay.Cut()
		must(t, client.Ping(t.Context()))
		relay.Restore()
	}
}

package main

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/server"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestResetReachesInlineLimits(t *testing.T) {
	ready, stopped := make(chan map[string]string, 1), make(chan error, 1)
	go func() {
		stopped <- server.Run(t.Context(), server.Config{
			RESP: "127.0.0.1:0", HTTP: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler), Ready: func(a map[string]string) { ready <- a },
		})
	}()
	t.Cleanup(func() { <-stopped })
	addresses := <-ready
	term, store := terminalFor(t, "http://"+addresses["http"]), testkit.Must(penstock.Dial(t.Context(), addresses["resp"]))
	defer store.Close()

	for i, limit := range []core.Limit{
		{Per: core.PerAddress}, {Per: core.PerCaller, Algorithm: core.TokenBucket}, {Per: core.PerTenant, Algorithm: core.SlidingWindow},
	} {
		limit.Name, limit.Limit, limit.Period, limit.Penalty = "tries", 1, time.Hour, time.Hour
		subject := core.Subject{Policy: fmt.Sprint("login", i), Tenant: "acme", Caller: "ann", Address: "192.0.2.1", Limits: []core.Limit{limit}}
		want := func(allowed bool) {
			t.Helper()
			if d := testkit.Must(store.Check(t.Context(), subject, core.Charge{})); d.Allowed() != allowed {
				t.Fatalf("per %s: %s", limit.Per, d.Outcome)
			}
		}
		reset := "usage reset " + subject.Policy + " acme --caller ann --address 192.0.2.1"
		want(true)
		term.ok(reset + " --only tries") // which no refusal has named yet
		want(true)
		want(false)
		term.ok("usage reset " + subject.Policy + " other --address 192.0.2.2")
		want(false)
		term.ok(reset)
		want(true)
	}
	term.exits(exitNotFound, "usage reset logon acme", "404")
	term.exits(exitNotFound, "usage reset logon acme --only tries", "404")
}

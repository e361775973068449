package policy_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/backend"
	"github.com/penstock-gateway/penstock/internal/node"
	"github.com/penstock-gateway/penstock/internal/policy"
)

func threeLimits(limit int64) []core.Limit {
	return []core.Limit{
		{Name: "rate", Algorithm: core.TokenBucket, Limit: limit, Period: time.Second},
		{Name: "user", Algorithm: core.SlidingWindow, Limit: limit, Period: time.Minute, Per: core.PerCaller},
		{Name: "monthly", Limit: limit, Calendar: core.Month, TimeZone: "Europe/Oslo"},
	}
}

// The op is the test's own, as the engine's pool drops some under the race detector.
func TestChecksDoNotAllocate(t *testing.T) {
	r := newRig(t, threeLimits(core.MaxCount)...)
	r.setTenant(core.Tenant{Name: "acme", BillingDay: 5})
	space := r.node.Backend.Namespace(backend.DefaultNamespace)
	for outcome, subject := range map[core.Outcome]core.Subject{
		core.Allowed: as("acme", "ann"),
		core.Refused: {Tenant: "acme", Limits: threeLimits(1)},
	} {
		op := &policy.Op{Request: policy.Request{Subject: subject}}
		check := func() {
			r.must(r.node.Policies.Prepare(op))
			r.must(backend.Run(t.Context(), space, 0, op.Keys(), op))
			op.Record()
		}
		for range 100 {
			check()
		}
		if n := testing.AllocsPerRun(200, check); n != 0 || op.Decision.Outcome != outcome {
			t.Errorf("%v allocations for a check that was %s", n, op.Decision.Outcome)
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, tenants := range []int{1, 100_000} {
		b.Run(strconv.Itoa(tenants)+" tenants in the catalog", func(b *testing.B) {
			var cfg node.Config
			for i := range tenants {
				cfg.Catalog.Tenants = append(cfg.Catalog.Tenants, core.Tenant{Name: strconv.Itoa(i), BillingDay: 5})
			}
			r, ctx := openRig(b, cfg, threeLimits(core.MaxCount)...), b.Context()
			statuses := make([]core.Status, 0, 3)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := r.AppendCheck(ctx, statuses, as("0", "ann"), one); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkCheckKey(b *testing.B) {
	r, ctx := newRig(b, threeLimits(1)...), b.Context()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := r.CheckKey(ctx, "k", core.Limit{Limit: core.MaxCount, Period: time.Minute}, 1); err != nil {
			b.Fatal(err)
		}
	}
}

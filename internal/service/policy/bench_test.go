package policy_test

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
)

func threeLimits(limit int64) []core.Limit {
	return []core.Limit{
		{Name: "rate", Algorithm: core.TokenBucket, Limit: limit, Period: time.Second},
		{Name: "user", Algorithm: core.SlidingWindow, Limit: limit, Period: time.Minute, Per: core.PerCaller},
		{Name: "monthly", Limit: limit, Calendar: core.Month, TimeZone: "Europe/Oslo"},
	}
}

func TestChecksAllocateOnlyTheLimitsThatTheyReport(t *testing.T) {
	r := newRig(t, threeLimits(core.MaxCount)...)
	r.setTenant(core.Tenant{Name: "acme", BillingDay: 5})
	ctx := t.Context()
	inline := core.Subject{Tenant: "acme", Limits: threeLimits(1)}
	for name, check := range map[string]func() (core.Decision, error){
		"allowed": func() (core.Decision, error) { return r.Check(ctx, as("acme", "ann"), one) },
		"refused": func() (core.Decision, error) { return r.Check(ctx, inline, one) },
		"one key": func() (core.Decision, error) { return r.CheckKey(ctx, "k", hourly("", core.MaxCount, ""), 1) },
	} {
		// The least of many, since pools drop items at random under the race detector.
		least := math.Inf(1)
		var decision core.Decision
		for range 100 {
			least = min(least, testing.AllocsPerRun(1, func() {
				var err error
				decision, err = check()
				r.must(err)
			}))
		}
		if least > float64(min(len(decision.Limits), 1)) {
			t.Errorf("%s: %v allocations", name, least)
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
			b.ReportAllocs()
			for b.Loop() {
				if _, err := r.Check(ctx, as("0", "ann"), one); err != nil {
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

// One limit, many tenants and the system's clock: what a middleware sees.
func BenchmarkCheckSpread(b *testing.B) {
	r := &rig{t: b}
	store, err := engine.Open("", engine.WithPolicies(core.Policy{Name: "api", Limits: []core.Limit{
		{Name: "rate", Algorithm: core.SlidingWindow, Limit: core.MaxCount, Period: time.Minute},
	}}))
	r.must(err)
	defer store.Close()
	subjects := make([]core.Subject, 1000)
	for i := range subjects {
		subjects[i] = as("tenant-"+strconv.Itoa(i), "")
	}
	ctx := b.Context()
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, err := store.Check(ctx, subjects[i%len(subjects)], one); err != nil {
			b.Fatal(err)
		}
	}
}

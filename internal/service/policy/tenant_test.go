package policy_test

import (
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestPlansAndOverridesKeepUsage(t *testing.T) {
	rate := hourly("rate", 2, "")
	r := newRig(t, rate)
	r.setPolicy(core.Policy{Name: "api", Limits: []core.Limit{rate}, Plans: map[string]core.Plan{"pro": {"rate": {Limit: 10}}}})
	r.setPolicy(core.Policy{Name: "web", Limits: []core.Limit{rate}})
	r.expect(acme, cost(2), core.Allowed, 0)

	r.setTenant(core.Tenant{Name: "acme", Plan: "pro"})
	r.expect(acme, one, core.Allowed, 7)
	r.expect(as("other", ""), one, core.Allowed, 1)
	r.expect(core.Subject{Policy: "api", Address: "acme"}, one, core.Allowed, 1)

	r.setTenant(core.Tenant{Name: "acme", Plan: "pro", Overrides: []core.Override{
		{Policy: "api", Name: "rate", Patch: core.Patch{Limit: 100}, Expires: epoch.Add(time.Minute)},
	}})
	r.expect(acme, cost(17), core.Allowed, 80)
	r.expect(core.Subject{Policy: "web", Tenant: "acme"}, one, core.Allowed, 1)
	r.expect(core.Subject{Policy: "api", Tenant: "acme", Limits: []core.Limit{rate}}, one, core.Allowed, 1)
	r.advance(time.Minute)
	r.expect(acme, one, core.Refused, 0)

	r.setPolicy(core.Policy{Name: "api", Limits: []core.Limit{{Name: "rate", Algorithm: core.TokenBucket, Limit: 25, Period: time.Hour}}})
	r.expect(acme, one, core.Allowed, 4)
}

func TestBlockedAndExempt(t *testing.T) {
	r := newRig(t, hourly("all", 1, core.PerAll))
	inline := core.Subject{Tenant: "acme", Limits: []core.Limit{hourly("rate", 1, "")}}
	for outcome, tenant := range map[core.Outcome]core.Tenant{
		core.Blocked: {Name: "acme", Blocked: true},
		core.Exempt:  {Name: "acme", Exempt: true},
	} {
		r.setTenant(tenant)
		r.expect(acme, one, outcome, 0)
		r.expect(inline, one, outcome, 0)
		r.fails(r.checkErr(core.Subject{Policy: "apo", Tenant: "acme"}, one), core.ErrUnknownPolicy)
		if u := r.used(acme, 0); u.Blocked != tenant.Blocked || u.Exempt != tenant.Exempt {
			t.Errorf("usage %+v", u)
		}
	}
}

func TestBillingMonths(t *testing.T) {
	r := newRig(t, core.Limit{Name: "monthly", Limit: 10, Calendar: core.Month, TimeZone: "America/New_York"})
	utc := func(month time.Month, day, hour int) time.Time {
		return time.Date(2027, month, day, hour, 0, 0, 0, time.UTC)
	}
	r.expect(acme, cost(10), core.Allowed, 0)

	// A new billing day moves the end of the month, and is no new allowance.
	r.setTenant(core.Tenant{Name: "acme", BillingDay: 31})
	for i, end := range []time.Time{utc(time.January, 31, 5), utc(time.February, 28, 5), utc(time.March, 31, 4)} {
		d := r.expect(acme, cost(10), core.Refused, int64(i))
		if r.advance(d.RetryAfter); !r.now().Equal(end) {
			t.Fatalf("the month ended at %v, want %v", r.now(), end)
		}
		r.expect(acme, cost(int64(9-i)), core.Allowed, int64(1+i))
	}

	r.must(r.Reset(t.Context(), acme))
	r.advance(200 * 24 * time.Hour)
	want := []core.PeriodTotal{
		{Start: utc(time.February, 28, 5), End: utc(time.March, 31, 4), Used: 8},
		{Start: utc(time.January, 31, 5), End: utc(time.February, 28, 5), Used: 9},
		{Start: utc(0, 31, 5), End: utc(time.January, 31, 5), Used: 10},
	}
	if diff := testkit.Diff(want, r.used(acme, 0).Limits[0].Closed); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyTenantsKeepTotals(t *testing.T) {
	daily := core.Limit{Name: "daily", Limit: 10, Calendar: core.Day}
	r := newRig(t, daily, core.Limit{Name: "user", Limit: 10, Calendar: core.Day, Per: core.PerCaller})
	for range 40 {
		r.expect(as("acme", "ann"), one, core.Allowed, 9)
		r.expect(core.Subject{Policy: "api", Address: "203.0.113.7"}, one, core.Allowed, 9)
		r.expect(core.Subject{Tenant: "acme", Limits: []core.Limit{daily}}, one, core.Allowed, 9)
		r.advance(24 * time.Hour)
	}
	if closed, keys := r.used(acme, 0).Limits[0].Closed, r.stored(); len(closed) != 31 || len(keys) != 1 {
		t.Errorf("%d totals, keys %q", len(closed), keys)
	}
}

// jumped is a transaction whose wall clock is off.
type jumped struct {
	backend.Tx
	by time.Duration
}

func (j jumped) Wall() int64 { return j.Tx.Wall() + j.by.Milliseconds() }

func TestWallClockJumps(t *testing.T) {
	r := newRig(t, core.Limit{Name: "daily", Limit: 1, Calendar: core.Day})
	checkAt := func(jump time.Duration, want core.Outcome) {
		t.Helper()
		op := policy.Op{Request: policy.Request{Subject: acme}}
		r.must(r.node.Policies.Prepare(&op))
		r.must(backend.Run(t.Context(), r.node.Backend.Namespace(backend.DefaultNamespace), 0, op.Keys(),
			backend.OpFunc(func(tx backend.Tx) error { return op.Run(jumped{tx, jump}) })))
		if d := op.Decision; d.Outcome != want || d.RetryAfter > 24*time.Hour {
			t.Fatalf("after a jump of %v got %+v, want %s", jump, d, want)
		}
	}
	const year = 365 * 24 * time.Hour
	checkAt(0, core.Allowed)
	for _, jump := range []time.Duration{year, -year} {
		checkAt(jump, core.Allowed)
		checkAt(jump, core.Refused)
		checkAt(0, core.Refused)
	}
	r.advance(12 * time.Hour)
	checkAt(0, core.Allowed)
}

func TestMetering(t *testing.T) {
	r := newRig(t, hourly("requests", 5000, ""),
		core.Limit{Name: "tokens", Algorithm: core.TokenBucket, Limit: 1000, Period: 1000 * time.Second, Unit: "tokens"})
	tokens := func(n int64) core.Charge { return core.Charge{Units: map[string]int64{"tokens": n, "other": 1}} }
	r.must(r.Adjust(t.Context(), acme, core.Charge{Cost: -1, Units: map[string]int64{"tokens": -5}}))
	if keys := r.stored(); len(keys) > 0 {
		t.Errorf("a refund of nothing stored %q", keys)
	}

	r.expect(acme, tokens(600), core.Allowed, 400)
	r.expect(acme, one, core.Allowed, 400)
	r.fails(r.checkErr(acme, tokens(1001)), core.ErrInvalid)
	r.must(r.Adjust(t.Context(), acme, tokens(900)))
	r.used(acme, 2, 1500)
	if d := r.expect(acme, one, core.Refused, 0); d.RetryAfter != 501*time.Second {
		t.Errorf("the debt is paid in %v", d.RetryAfter)
	}
	r.must(r.Adjust(t.Context(), acme, tokens(-2000)))
	r.used(acme, 2, 0)

	r.setTenant(core.Tenant{Name: "acme", Exempt: true})
	r.must(r.Adjust(t.Context(), acme, tokens(5)))
	r.used(acme, 2, 0)
}

func TestAChargeIDCountsOnce(t *testing.T) {
	r := newRig(t, hourly("rate", 4, ""), core.Limit{Name: "flight", Algorithm: core.Concurrency, Limit: 1})
	a, b := core.Charge{Cost: 2, ID: "a"}, core.Charge{ID: "b"}
	first := r.expect(acme, a, core.Allowed, 0)
	if again := r.expect(acme, a, core.Allowed, 0); again.Permit != first.Permit {
		t.Errorf("the repeat got permit %d, not %d", again.Permit, first.Permit)
	}
	r.expect(acme, b, core.Refused, 0)
	r.expect(as("other", ""), a, core.Allowed, 0)
	r.used(as("other", ""), 2, 1)

	// The refusal did not use up b, and a repeat does not get past requests in flight.
	r.must(r.ReleasePermit(t.Context(), acme, first.Permit))
	r.expect(acme, b, core.Allowed, 0)
	r.expect(acme, a, core.Refused, 0)
	r.used(acme, 3, 1)

	r.must(r.Adjust(t.Context(), acme, a))
	r.must(r.Adjust(t.Context(), acme, a))
	r.used(acme, 5)
	r.advance(time.Hour - time.Millisecond)
	r.expect(acme, a, core.Allowed, 0)
	r.used(acme, 5)
	r.advance(time.Minute)
	r.expect(acme, a, core.Allowed, 0)
	r.used(acme, 2)
}

func TestReset(t *testing.T) {
	r := newRig(t, hourly("tenant", 9, ""), hourly("user", 9, core.PerCaller), hourly("all", 9, core.PerAll))
	ann, bob := as("acme", "ann"), as("acme", "bob")
	r.expect(ann, one, core.Allowed, 8)
	r.expect(bob, one, core.Allowed, 7)
	r.must(r.Reset(t.Context(), ann, "user"))
	r.used(ann, 2, 0, 2)
	r.used(bob, 2, 1, 2)
	r.must(r.Reset(t.Context(), bob))
	r.used(bob, 0, 0, 2)
	r.must(r.Reset(t.Context(), core.Subject{Policy: "api"}))
	if keys := r.stored(); len(keys) > 0 {
		t.Errorf("left %q", keys)
	}
}

func TestOptionsAndNamespaces(t *testing.T) {
	api := core.Policy{Name: "api", Limits: []core.Limit{hourly("rate", 1, "")}, Plans: map[string]core.Plan{"pro": {"rate": {Limit: 5}}}}
	tenants, r := engine.WithTenants(core.Tenant{Name: "acme", Plan: "pro"}), &rig{t: t}
	_, err := engine.Open("", tenants)
	r.fails(err, core.ErrInvalid)

	dir := t.TempDir()
	for _, remaining := range []int64{4, 3} {
		store, err := engine.Open(dir, engine.WithPolicies(api), tenants)
		r.must(err)
		for _, r.Engine = range []*engine.Engine{store, store.Namespace("shop")} {
			r.expect(acme, one, core.Allowed, remaining)
		}
		r.must(store.Close())
		r.fails(r.checkErr(acme, one), core.ErrUnavailable)
	}
}

func TestAnAddressHasOneCounterHoweverItIsWritten(t *testing.T) {
	r := newRig(t, hourly("n", 10, core.PerTenant))
	from := func(address string) core.Subject { return core.Subject{Policy: "api", Address: address} }
	for _, spellings := range [][]string{
		{"203.0.113.7", "203.0.113.7:50412", "::ffff:203.0.113.7"},
		{"2001:db8::/64", "2001:db8::1", "2001:DB8:0:0:ffff::2", "[2001:db8::3]:443"},
		{"2001:db8:0:1::1"},
		{"kiosk:1"},
		{"kiosk:2"},
	} {
		for i, address := range spellings {
			r.expect(from(address), one, core.Allowed, int64(9-i))
		}
	}
	r.must(r.Reset(t.Context(), from("2001:db8::99")))
	r.used(from("2001:db8::/64"), 0)
}

package policy_test

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestARefusalCostsNothing(t *testing.T) {
	r := newRig(t, hourly("tenant", 20, ""), hourly("user", 5, core.PerCaller))
	for i := range int64(100) {
		if i < 5 {
			r.expect(as("acme", "a"), one, core.Allowed, 4-i)
		} else {
			r.expect(as("acme", "a"), one, core.Refused, 0)
		}
	}
	r.expect(as("acme", "b"), cost(5), core.Allowed, 0)
	r.used(as("acme", "c"), 10, 0)
}

func TestDecision(t *testing.T) {
	r := newRig(t,
		core.Limit{Name: "rate", Algorithm: core.TokenBucket, Limit: 2, Period: time.Second, Burst: 4},
		core.Limit{Name: "minute", Limit: 5, Period: time.Minute},
		core.Limit{Name: "daily", Limit: 100, Calendar: core.Day},
	)
	r.expect(acme, cost(4), core.Allowed, 0)
	r.advance(100 * time.Millisecond)
	const toMinute, toMidnight = 59900 * time.Millisecond, 12*time.Hour - 100*time.Millisecond
	want := core.Decision{
		Outcome: core.Refused, Remaining: 1, RetryAfter: toMinute, Reset: toMinute, At: r.now().UnixMilli(),
		Limits: []core.Status{
			{Name: "rate", Algorithm: core.TokenBucket, Limit: 2, Period: time.Second, Burst: 4, Per: core.PerTenant,
				RetryAfter: 900 * time.Millisecond, Reset: 1900 * time.Millisecond, Exceeded: true},
			{Name: "minute", Algorithm: core.FixedWindow, Limit: 5, Period: time.Minute, Per: core.PerTenant,
				Remaining: 1, RetryAfter: toMinute, Reset: toMinute, Exceeded: true},
			{Name: "daily", Algorithm: core.FixedWindow, Limit: 100, Period: 24 * time.Hour, Per: core.PerTenant, Remaining: 96, Reset: toMidnight},
		},
	}
	if diff := testkit.Diff(want, r.expect(acme, cost(2), core.Refused, 1)); diff != "" {
		t.Error(diff)
	}
}

func TestParallelChecksAdmitExactlyTheLimit(t *testing.T) {
	r := newRig(t, hourly("tenant", 100, ""), hourly("all", 250, core.PerAll), hourly("user", 1000, core.PerCaller))
	var admitted atomic.Int64
	var wg sync.WaitGroup
	for i := range 1000 {
		wg.Go(func() {
			d, err := r.Check(t.Context(), as(strconv.Itoa(i%3), strconv.Itoa(i%7)), one)
			if err != nil {
				t.Error(err)
			} else if d.Allowed() {
				admitted.Add(1)
			}
		})
	}
	wg.Wait()
	var sum int64
	for tenant := range 3 {
		u := r.used(as(strconv.Itoa(tenant), ""))
		if sum += u.Limits[0].Used; u.Limits[0].Used > 100 || u.Limits[1].Used != 250 {
			t.Errorf("tenant %d: %+v", tenant, u)
		}
	}
	if admitted.Load() != 250 || sum != 250 {
		t.Errorf("admitted %d, charged %d", admitted.Load(), sum)
	}
}

// Whatever the limits and however they have changed, the charge passes after the
// retry time and not a millisecond before.
func TestRetryTimeIsTheLeast(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	random := func(name string) core.Limit {
		l := core.Limit{Name: name, Limit: 3 + rng.Int64N(20), Period: time.Duration(1+rng.IntN(5000)) * time.Millisecond}
		switch rng.IntN(9) {
		case 0, 1:
			l.Algorithm = core.SlidingWindow
		case 2, 3, 4:
			l.Algorithm, l.Burst = core.TokenBucket, 3+rng.Int64N(20)
		case 5:
			l.Algorithm = core.Concurrency
		case 6:
			l.Calendar, l.Period, l.TimeZone = core.Day, 0, []string{"", "Asia/Kathmandu"}[rng.IntN(2)]
		}
		return l
	}
	r := newRig(t, hourly("unused", 1, ""))
	s := core.Subject{Policy: "inline", Tenant: "acme", Limits: []core.Limit{random("a"), random("b")}}
	refusals := 0
	for step := range 5000 {
		if i := rng.IntN(20); i < 2 {
			s.Limits[i] = random(s.Limits[i].Name)
		}
		r.advance(time.Duration(rng.IntN(50)) * time.Millisecond)
		charge := cost(1 + rng.Int64N(3))
		d, err := r.Check(t.Context(), s, charge)
		if r.must(err); d.Allowed() {
			continue
		}
		refusals++
		r.advance(d.RetryAfter - time.Millisecond)
		early, _ := r.Check(t.Context(), s, charge)
		r.advance(time.Millisecond)
		due, _ := r.Check(t.Context(), s, charge)
		if early.Outcome != core.Refused || due.Outcome != core.Allowed {
			t.Fatalf("step %d, %+v:\nfirst %+v\nearly %+v\ndue %+v", step, s.Limits, d, early, due)
		}
	}
	if refusals < 500 {
		t.Errorf("only %d refusals were tried", refusals)
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	r := newRig(t, hourly("wide", 100, ""), hourly("narrow", 5, ""))
	long := strings.Repeat("x", core.MaxIdentitySize+1)
	r.fails(r.checkErr(core.Subject{Policy: "apo", Tenant: "acme"}, core.Charge{DryRun: true}), core.ErrUnknownPolicy)
	for _, err := range []error{
		r.checkErr(acme, cost(6)),
		r.checkErr(acme, cost(-1)),
		r.checkErr(acme, core.Charge{Units: map[string]int64{"tokens": -1}}),
		r.checkErr(acme, core.Charge{ID: long}),
		r.checkErr(as(long, ""), one),
		r.checkErr(as("acme", long), one),
		r.checkErr(core.Subject{Limits: []core.Limit{{Name: "a", Limit: 1}}}, one),
		r.checkErr(core.Subject{Limits: []core.Limit{{Name: "a", Limit: 1, Calendar: core.Day, TimeZone: "Nowhere"}}}, one),
		r.Adjust(t.Context(), acme, cost(core.MaxCount+1)),
		r.Reset(t.Context(), acme, "middle"),
	} {
		r.fails(err, core.ErrInvalid)
	}
	if keys := r.stored(); len(keys) > 0 {
		t.Errorf("stored %q", keys)
	}

	r.must(r.Put(t.Context(), "penstock:quota:{acme}:api:narrow", core.Item{TTL: time.Hour}))
	r.fails(r.checkErr(acme, one), core.ErrWrongType)
	if keys := r.stored(); len(keys) != 1 {
		t.Errorf("stored %q", keys)
	}
}

func TestDryRuns(t *testing.T) {
	for name, turnOn := range map[string]func(*rig, *core.Charge){
		"check": func(_ *rig, c *core.Charge) { c.DryRun = true },
		"policy": func(r *rig, _ *core.Charge) {
			p := r.node.Catalog.View().Policy("api").Policy
			p.DryRun = true
			r.setPolicy(p)
		},
		"switch": func(r *rig, _ *core.Charge) { r.must(r.node.Catalog.SetDryRun(r.t.Context(), epoch.Add(time.Minute))) },
	} {
		t.Run(name, func(t *testing.T) {
			r, c := newRig(t, hourly("wide", 100, ""), hourly("narrow", 3, "")), cost(2)
			turnOn(r, &c)
			r.expect(acme, c, core.Allowed, 1)
			r.expect(acme, c, core.WouldRefuse, 1)
			c.Cost = 4
			r.expect(acme, c, core.WouldRefuse, 1)
			r.used(acme, 2, 2)
			r.setTenant(core.Tenant{Name: "acme", Blocked: true})
			r.expect(acme, c, core.WouldRefuse, 0)
		})
	}
}

func TestTheDryRunSwitchEnds(t *testing.T) {
	r := newRig(t, hourly("rate", 1, ""))
	r.expect(acme, one, core.Allowed, 0)
	r.fails(r.node.Catalog.SetDryRun(t.Context(), epoch), core.ErrInvalid)
	for _, end := range []func(){
		func() { r.advance(time.Minute) },
		func() { r.must(r.node.Catalog.SetDryRun(t.Context(), time.Time{})) },
	} {
		r.must(r.node.Catalog.SetDryRun(t.Context(), r.now().Add(time.Minute)))
		r.expect(acme, one, core.WouldRefuse, 0)
		end()
		r.expect(acme, one, core.Refused, 0)
		if until := r.node.Catalog.DryRunUntil(); !until.IsZero() {
			t.Errorf("the switch is on until %v", until)
		}
	}
}

func TestALimitInDryRunLeavesTheOthersEnforced(t *testing.T) {
	trial := hourly("trial", 1, "")
	trial.DryRun = true
	r := newRig(t, trial, hourly("real", 2, ""))
	r.expect(acme, one, core.Allowed, 1)
	if d := r.expect(acme, one, core.WouldRefuse, 0); !d.Limits[0].Exceeded || d.RetryAfter != 0 {
		t.Errorf("got %+v", d)
	}
	if d := r.expect(acme, one, core.Refused, 0); d.Limits[0].Exceeded || !d.Limits[1].Exceeded {
		t.Errorf("got %+v", d)
	}
	r.used(acme, 1, 2)
	if got := r.node.Usage.Refusals("default"); len(got) != 2 || got[0].Limit != "real" || got[1].Limit != "trial" {
		t.Errorf("refusals %+v", got)
	}
}

func TestPermits(t *testing.T) {
	r := newRig(t,
		core.Limit{Name: "flight", Algorithm: core.Concurrency, Limit: 2},
		core.Limit{Name: "fleet", Algorithm: core.Concurrency, Limit: 3, Period: time.Minute, Per: core.PerAll},
		hourly("rate", 20, ""),
	)
	ctx, other := t.Context(), as("other", "")
	first := r.expect(acme, cost(5), core.Allowed, 1)
	second := r.expect(acme, one, core.Allowed, 0)
	if first.Permit == 0 || second.Permit <= first.Permit || first.PermitTTL != core.DefaultPermitTTL {
		t.Fatalf("got %+v, then %+v", first, second)
	}
	if d := r.expect(acme, one, core.Refused, 0); d.Permit != 0 {
		t.Errorf("a refusal got a permit: %+v", d)
	}
	r.used(acme, 2, 2, 6)

	r.must(r.ReleasePermit(ctx, acme, first.Permit))
	r.fails(r.ReleasePermit(ctx, acme, first.Permit), core.ErrNotOwner)
	r.expect(acme, cost(15), core.Refused, 14)
	r.used(acme, 1, 1, 6)

	lost := r.expect(other, one, core.Allowed, 1)
	for range 3 {
		r.advance(20 * time.Second)
		r.must(r.RenewPermit(ctx, acme, second.Permit))
	}
	r.fails(r.RenewPermit(ctx, other, lost.Permit), core.ErrNotOwner)

	r.setTenant(core.Tenant{Name: "acme", Blocked: true})
	r.must(r.ReleasePermit(ctx, acme, second.Permit))
	if keys := r.stored(); len(keys) != 2 {
		t.Errorf("want only the two rate counters, got %q", keys)
	}
}

package gate

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
)

func TestHeaders(t *testing.T) {
	h := http.Header{}
	SetHeaders(h, core.Decision{Limits: []core.Status{
		{Name: "huge", Limit: core.MaxCount, Remaining: core.MaxCount, Period: time.Minute, Reset: time.Millisecond},
		{Name: "fast", Limit: 5, Remaining: 4, Period: 100 * time.Millisecond},
		{Name: "llm", Unit: "tokens", Limit: 900, Remaining: 10, Period: time.Hour, Reset: time.Hour, RetryAfter: time.Minute, Exceeded: true},
		{Name: "flight", Algorithm: core.Concurrency, Limit: 2, Remaining: 1, Period: time.Minute},
	}}, true)
	for name, want := range map[string]string{
		"RateLimit":         `"huge";r=999999999999999;t=1, "fast";r=4;t=0, "llm";r=10;t=60, "flight";r=1`,
		"RateLimit-Policy":  `"huge";q=999999999999999;w=60, "fast";q=5, "llm";q=900;qu="tokens";w=3600, "flight";q=2;qu="concurrent-requests"`,
		"X-RateLimit-Limit": "900",
	} {
		if got := h.Get(name); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func TestDeadlineActsAsAContext(t *testing.T) {
	type key struct{}
	synctest.Test(t, func(t *testing.T) {
		parent, cancel := context.WithCancel(context.WithValue(t.Context(), key{}, "kept"))
		cancel()
		for name, wait := range map[string]func(context.Context){
			"on Done": func(ctx context.Context) { <-ctx.Done() },
			"until Deadline": func(ctx context.Context) {
				at, _ := ctx.Deadline()
				time.Sleep(time.Until(at))
				synctest.Wait()
			},
			"on a child": func(ctx context.Context) {
				child, cancel := context.WithCancel(ctx)
				defer cancel()
				<-child.Done()
			},
		} {
			began := time.Now()
			err := New(Options{}).Call(parent, func(ctx context.Context) error {
				if ctx.Err() != nil || ctx.Value(key{}) != "kept" {
					t.Errorf("%s: began with %v and %v", name, ctx.Err(), ctx.Value(key{}))
				}
				wait(ctx)
				return context.Cause(ctx)
			})
			if !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != DefaultTimeout {
				t.Errorf("%s: got %v after %v", name, err, time.Since(began))
			}
		}
	})
}

// The local counters must decide as the store would.
func TestLocalAgreesWithTheEngine(t *testing.T) {
	all := []core.Limit{
		{Name: "fixed", Limit: 9, Period: 5 * time.Second},
		{Name: "sliding", Algorithm: core.SlidingWindow, Limit: 6, Period: 3 * time.Second, Per: core.PerCaller},
		{Name: "bucket", Algorithm: core.TokenBucket, Limit: 4, Burst: 8, Period: time.Second, Per: core.PerAll},
		{Name: "flight", Algorithm: core.Concurrency, Limit: 2, Period: 2 * time.Second},
		{Name: "daily", Unit: "tokens", Limit: 60, Calendar: core.Day},
		{Name: "trial", Limit: 3, Period: 4 * time.Second, DryRun: true},
	}
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			store, err := engine.Open("")
			if err != nil {
				t.Fatal(err)
			}
			defer store.Close()
			random, local := rand.New(rand.NewPCG(seed, 0)), newLocal()
			pick := func(from ...string) string { return from[random.IntN(len(from))] }
			limits := slices.Clone(all)
			random.Shuffle(len(limits), func(i, j int) { limits[i], limits[j] = limits[j], limits[i] })

			for step := range 200 {
				subject := core.Subject{Policy: "p", Limits: limits[:3], Tenant: pick("", "a"), Caller: pick("", "c"), Address: pick("1", "2")}
				charge := core.Charge{Cost: random.Int64N(4), Units: map[string]int64{"tokens": random.Int64N(4)}, DryRun: random.IntN(8) == 0}
				want, wantErr := store.Check(t.Context(), subject, charge)
				got, gotErr := local.Check(t.Context(), subject, charge)
				if err := errors.Join(wantErr, gotErr); err != nil || got.Outcome != want.Outcome ||
					got.RetryAfter != want.RetryAfter || got.PermitTTL != want.PermitTTL || !slices.Equal(got.Limits, want.Limits) {
					t.Fatalf("seed %d, step %d: %v\n got %+v\nwant %+v", seed, step, err, got, want)
				}
				if delta := (core.Charge{Cost: random.Int64N(7) - 3}); step%10 == 0 {
					if err := errors.Join(store.Adjust(t.Context(), subject, delta), local.Adjust(t.Context(), subject, delta)); err != nil {
						t.Fatal(err)
					}
				}
				time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
			}
		})
	}
}

func TestLocalCountersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		local := newLocal()
		local.capacity = 100
		check := func(tenant string) (core.Decision, error) {
			limits := []core.Limit{{Name: "rate", Limit: 1, Period: time.Minute}}
			return local.Check(t.Context(), core.Subject{Limits: limits, Tenant: tenant}, core.Charge{})
		}
		for n := range local.capacity {
			if _, err := check(strconv.Itoa(n)); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := check("one more"); !errors.Is(err, core.ErrFull) {
			t.Errorf("a new tenant got %v", err)
		}
		if d, err := check("0"); d.Outcome != core.Refused {
			t.Errorf("a known tenant got %v, %v", d.Outcome, err)
		}
		time.Sleep(time.Minute)
		if _, err := check("one more"); err != nil || len(local.counters) != 1 {
			t.Errorf("after the period: %v, with %d counters", err, len(local.counters))
		}
	})
}

type blocking struct{ *engine.Engine }

func (*blocking) Check(context.Context, core.Subject, core.Charge) (core.Decision, error) {
	return core.Decision{Outcome: core.Blocked}, nil
}

func TestAStoreThatEmbedsTheEngineIsAskedItself(t *testing.T) {
	store, err := engine.Open("")
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	subject := core.Subject{Policy: "api", Tenant: "acme", Limits: []core.Limit{{Name: "rate", Limit: 1, Period: time.Minute}}}
	if v, err := New(Options{}).Check(t.Context(), &blocking{store}, &subject, core.Charge{}); err != nil || v.Outcome != core.Blocked {
		t.Errorf("got %+v, %v", v, err)
	}
	if !isEngine(store) {
		t.Error("the engine itself is not recognised, so its checks allocate")
	}
}

package gate

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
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
		"RateLimit":         `"huge";r=999999999999999;t=1;a=999999999999999;w=1, "fast";r=4;t=0;a=4;w=0, "llm";r=10;t=60;a=10;w=60, "flight";r=1;a=1`,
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
			verdict := Verdict{Item: Item{Gate: New(NewMemory(), Options{})}, store: new(blocking)}
			err := verdict.onStore(parent, func(ctx context.Context) error {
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
		{Name: "login", Limit: 4, Period: time.Second, Per: core.PerAddress, Penalty: 2 * time.Second},
	}
	for seed := range uint64(12) {
		synctest.Test(t, func(t *testing.T) {
			store, err := engine.Open("")
			if err != nil {
				t.Fatal(err)
			}
			defer store.Close()
			random, local := rand.New(rand.NewPCG(seed, 0)), NewMemory()
			pick := func(from ...string) string { return from[random.IntN(len(from))] }
			limits := slices.Clone(all)
			random.Shuffle(len(limits), func(i, j int) { limits[i], limits[j] = limits[j], limits[i] })

			for step := range 200 {
				subject := core.Subject{Policy: "p", Limits: limits[:3], Tenant: pick("", "a"), Caller: pick("", "c"), Address: pick("1", "2")}
				charge := core.Charge{Cost: random.Int64N(4), Units: map[string]int64{"tokens": random.Int64N(4)}, DryRun: random.IntN(8) == 0}
				want, wantErr := store.Check(t.Context(), subject, charge)
				got, gotErr := local.tally(&subject, nil).check(charge, admit)
				if err := errors.Join(wantErr, gotErr); err != nil || got.Outcome != want.Outcome ||
					got.RetryAfter != want.RetryAfter || got.PermitTTL != want.PermitTTL || !slices.Equal(got.Limits, want.Limits) {
					t.Fatalf("seed %d, step %d: %v\n got %+v\nwant %+v", seed, step, err, got, want)
				}
				if delta := (core.Charge{Cost: random.Int64N(7) - 3}); step%10 == 0 {
					local.Adjust(&subject, delta)
					if err := store.Adjust(t.Context(), subject, delta); err != nil {
						t.Fatal(err)
					}
				}
				time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
			}
		})
	}
}

func TestNoNameStandsTwice(t *testing.T) {
	h := http.Header{}
	for _, s := range []core.Status{{Name: "a", Limit: 9, Remaining: 5}, {Name: "b", Limit: 8, Remaining: 1}, {Name: "a", Limit: 3, Remaining: 2}, {Name: "b", Limit: 7, Remaining: 6}} {
		SetHeaders(h, core.Decision{Limits: []core.Status{s}}, false)
	}
	upstream := http.Header{stateHeader: {`"x,y";r=1, "a";r=7`, `b;r=2`}, policyHeader: {`"a";q=7`}}
	RenameRepeats(upstream, h)
	for got, want := range map[string]string{
		h.Get(stateHeader):         `"a";r=2;t=0;a=2;w=0, "b";r=1;t=0;a=1;w=0`,
		h.Get(policyHeader):        `"a";q=3;w=0, "b";q=8;w=0`,
		upstream.Get(stateHeader):  `"x,y";r=1, "upstream-a";r=7, upstream-b;r=2`,
		upstream.Get(policyHeader): `"upstream-a";q=7`,
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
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
	if v, err := Check(t.Context(), &blocking{store}, Item{Gate: New(NewMemory(), Options{}), Subject: subject}); err != nil || v.Outcome != core.Blocked {
		t.Errorf("got %+v, %v", v, err)
	}
}

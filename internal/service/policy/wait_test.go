package policy_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const ms = time.Millisecond

// waiting runs a test on a rig that follows the clock of synctest.
func waiting(t *testing.T, limits []core.Limit, test func(r *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t}
		var err error
		r.node, err = node.Open(node.Config{Wall: beforeMidnight, Catalog: catalog.Static{Policies: []core.Policy{{Name: "api", Limits: limits}}}})
		r.must(err)
		defer r.node.Close()
		r.Engine, err = engine.Open("", node.Use(r.node))
		r.must(err)
		test(r)
	})
}

func beforeMidnight() time.Time { return time.Now().Add(-2 * time.Second) }

// A waiter is a check in the background.
type waiter struct {
	core.Decision
	err    error
	took   time.Duration
	giveUp func()
	done   chan struct{}
}

// start returns once the check is answered or waits.
func (r *rig) start(check func(context.Context) (core.Decision, error)) *waiter {
	ctx, cancel := context.WithCancel(r.t.Context())
	w, began := &waiter{giveUp: cancel, done: make(chan struct{})}, time.Now()
	go func() {
		defer close(w.done)
		w.Decision, w.err = check(ctx)
		w.took = time.Since(began)
	}()
	synctest.Wait()
	return w
}

func (r *rig) wait(s core.Subject, c core.Charge) *waiter {
	return r.start(func(ctx context.Context) (core.Decision, error) { return r.Check(ctx, s, c) })
}

func (r *rig) crowd(n int, s core.Subject) (waiters []*waiter) {
	for range n {
		waiters = append(waiters, r.wait(s, upTo(time.Hour)))
	}
	return waiters
}

func (r *rig) ends(w *waiter, outcome core.Outcome, took time.Duration) *waiter {
	r.t.Helper()
	if <-w.done; w.err != nil || w.Outcome != outcome || w.took != took {
		r.t.Fatalf("got %s, %v after %v; want %s after %v", w.Outcome, w.err, w.took, outcome, took)
	}
	return w
}

func (r *rig) toldAtOnce(w *waiter, retryAfter time.Duration) {
	r.t.Helper()
	if r.ends(w, core.Refused, 0); w.RetryAfter != retryAfter {
		r.t.Fatalf("told to retry after %v, want %v", w.RetryAfter, retryAfter)
	}
}

func upTo(wait time.Duration) core.Charge { return core.Charge{Wait: wait} }

func bucket(limit int64, period time.Duration) core.Limit {
	return core.Limit{Name: "rate", Algorithm: core.TokenBucket, Limit: limit, Period: period, Burst: 1}
}

var oneAtATime = core.Limit{Name: "slots", Algorithm: core.Concurrency, Limit: 1}

func TestWaitersAreServedInOrderWhenTheyWereToldTheyWouldBe(t *testing.T) {
	perSecond := core.Limit{Name: "second", Limit: 2, Period: time.Second}
	for name, c := range map[string]struct {
		limits []core.Limit
		served []time.Duration
	}{
		"fixed":    {[]core.Limit{perSecond}, []time.Duration{0, 0, 1000 * ms, 1000 * ms, 2000 * ms, 2000 * ms, 3000 * ms}},
		"bucket":   {[]core.Limit{bucket(10, time.Second)}, []time.Duration{0, 100 * ms, 200 * ms, 300 * ms}},
		"sliding":  {[]core.Limit{{Name: "s", Algorithm: core.SlidingWindow, Limit: 2, Period: time.Second}}, []time.Duration{0, 0, 1001 * ms, 1501 * ms, 2001 * ms}},
		"calendar": {[]core.Limit{{Name: "day", Limit: 2, Calendar: core.Day}}, []time.Duration{0, 0, 2000 * ms}},
		"penalty":  {[]core.Limit{{Name: "p", Limit: 1, Period: time.Second, Penalty: time.Hour}}, []time.Duration{0, time.Second}},
		"several": {
			[]core.Limit{bucket(10, time.Second), {Name: "minute", Limit: 3, Period: time.Minute}},
			[]time.Duration{0, 100 * ms, 200 * ms, 60_000 * ms, 60_100 * ms, 60_200 * ms, 120_000 * ms},
		},
	} {
		t.Run(name, func(t *testing.T) {
			waiting(t, c.limits, func(r *rig) {
				var waiters []*waiter
				for _, at := range c.served {
					if at > 0 && name != "penalty" {
						r.toldAtOnce(r.wait(acme, upTo(at-ms)), at)
					}
					waiters = append(waiters, r.wait(acme, upTo(max(at, ms))))
				}
				for i, w := range waiters {
					r.ends(w, core.Allowed, c.served[i])
				}
			})
		})
	}
}

func TestAKeyHasALineToo(t *testing.T) {
	waiting(t, threeLimits(1), func(r *rig) {
		wait := func(d time.Duration) *waiter {
			return r.start(func(ctx context.Context) (core.Decision, error) {
				return r.AwaitKey(ctx, "k", bucket(1, time.Second), 1, d)
			})
		}
		r.ends(wait(time.Hour), core.Allowed, 0)
		first, quitter, last := wait(time.Hour), wait(time.Hour), wait(time.Hour)
		r.toldAtOnce(wait(0), 4*time.Second)
		r.toldAtOnce(wait(3*time.Second), 4*time.Second)
		quitter.giveUp()
		r.ends(first, core.Allowed, time.Second)
		r.ends(last, core.Allowed, 2*time.Second)
		r.fails(wait(-1).err, core.ErrInvalid)
	})
}

func TestOneThatGivesUpSpendsNothing(t *testing.T) {
	waiting(t, []core.Limit{bucket(1, time.Second), hourly("hour", 100, "")}, func(r *rig) {
		w := r.crowd(5, acme)
		w[1].giveUp() // which is parked on the counter
		w[3].giveUp() // which follows
		r.ends(w[2], core.Allowed, time.Second)
		r.ends(w[4], core.Allowed, 2*time.Second)
		<-w[1].done
		r.fails(w[1].err, context.Canceled)
		r.used(acme, 1, 3)
	})
}

func TestAWaitEndsWithinTheDeadlineOfItsContext(t *testing.T) {
	waiting(t, []core.Limit{bucket(1, time.Minute)}, func(r *rig) {
		r.expect(acme, one, core.Allowed, 0)
		r.toldAtOnce(r.start(func(ctx context.Context) (core.Decision, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			return r.Check(ctx, acme, upTo(time.Hour))
		}), time.Minute)
	})
}

func TestAReleaseWakesTheNextWaiter(t *testing.T) {
	waiting(t, []core.Limit{oneAtATime}, func(r *rig) {
		w, hasty := r.crowd(3, acme), r.wait(acme, upTo(5*ms))
		r.ends(hasty, core.Refused, 5*ms)
		time.Sleep(20 * time.Second)
		r.must(r.ReleasePermit(r.t.Context(), acme, w[0].Permit))
		r.expect(acme, one, core.Refused, 0)
		r.ends(w[1], core.Allowed, 20_005*ms)
		r.ends(w[2], core.Allowed, 50_005*ms) // when that permit expires
	})
}

func TestChecksThatDoNotWaitCannotStarveAWaiter(t *testing.T) {
	rate := core.Limit{Name: "rate", Algorithm: core.TokenBucket, Limit: 10, Period: time.Second, Penalty: time.Minute}
	waiting(t, []core.Limit{rate}, func(r *rig) {
		r.expect(acme, cost(10), core.Allowed, 0)
		w := r.wait(acme, core.Charge{Cost: 10, Wait: time.Minute})
		for range 99 {
			time.Sleep(10 * ms)
			r.expect(acme, one, core.Refused, 0)
		}
		r.ends(w, core.Allowed, time.Second)
	})
}

func TestWaitingForYourOwnLimitKeepsNothingFromOthers(t *testing.T) {
	shared := bucket(10, time.Second)
	shared.Per = core.PerAll
	waiting(t, []core.Limit{shared, {Name: "own", Limit: 1, Period: time.Minute}}, func(r *rig) {
		greedy := r.crowd(5, acme)
		r.ends(r.wait(as("other", ""), upTo(time.Second)), core.Allowed, 100*ms)
		r.ends(greedy[4], core.Allowed, 4*time.Minute)
	})
	waiting(t, []core.Limit{bucket(10, time.Second)}, func(r *rig) {
		export := core.Charge{Wait: time.Hour, Also: []core.Check{{Subject: core.Subject{Policy: "export", Limits: []core.Limit{bucket(1, time.Minute)}}}}}
		r.ends(r.wait(acme, export), core.Allowed, 0)
		time.Sleep(time.Second)
		second := r.wait(acme, export)
		r.expect(acme, one, core.Allowed, 0)
		r.ends(second, core.Allowed, 59*time.Second)
	})
}

func TestAPauseHoldsWaitersAndNewcomers(t *testing.T) {
	for _, l := range []core.Limit{bucket(10, time.Second), {Name: "slots", Algorithm: core.Concurrency, Limit: 1, Period: 100 * ms}} {
		waiting(t, []core.Limit{l}, func(r *rig) {
			w, hasty := r.crowd(2, acme), r.wait(acme, upTo(time.Second))
			r.must(r.Adjust(r.t.Context(), acme, core.Charge{Pause: 30 * time.Second}))
			r.must(r.Adjust(r.t.Context(), acme, core.Charge{Pause: time.Second}))
			r.ends(hasty, core.Refused, 0)
			r.toldAtOnce(r.wait(acme, upTo(time.Second)), 30_100*ms)
			r.expect(as("other", ""), one, core.Allowed, 0)
			r.ends(w[1], core.Allowed, 30*time.Second)

			r.must(r.Adjust(r.t.Context(), acme, core.Charge{Pause: time.Hour}))
			paused := r.wait(acme, upTo(2*time.Hour))
			r.must(r.Reset(r.t.Context(), acme))
			r.ends(paused, core.Allowed, 0)
		})
	}
}

func TestAWaiterIsToldAtOnceThatThoseAheadOfItOutlastAPause(t *testing.T) {
	waiting(t, []core.Limit{bucket(1, time.Second)}, func(r *rig) {
		w, late, inTime := r.crowd(3, acme), r.wait(acme, upTo(6*time.Second)), r.wait(acme, upTo(8*time.Second))
		r.must(r.Adjust(r.t.Context(), acme, core.Charge{Pause: 5 * time.Second}))
		r.ends(late, core.Refused, 0)
		r.ends(w[2], core.Allowed, 6*time.Second)
		r.ends(inTime, core.Allowed, 7*time.Second)
	})
}

func TestOneTenantsPauseIsNotEveryones(t *testing.T) {
	shared := core.Limit{Name: "shared", Limit: 100, Period: time.Hour, Per: core.PerAll}
	trial := core.Limit{Name: "trial", Limit: 1, Period: time.Hour, DryRun: true}
	for _, c := range []struct {
		limits []core.Limit
		paused core.Subject
		other  core.Outcome
	}{
		{[]core.Limit{bucket(1, time.Second), shared}, acme, core.Allowed},
		{[]core.Limit{bucket(1, time.Second), shared}, as("", ""), core.Refused},
		{[]core.Limit{shared}, acme, core.Refused},
		{[]core.Limit{trial, shared}, acme, core.Refused},
	} {
		waiting(t, c.limits, func(r *rig) {
			r.must(r.Adjust(r.t.Context(), c.paused, core.Charge{Pause: time.Minute}))
			r.toldAtOnce(r.wait(acme, upTo(time.Second)), time.Minute)
			r.ends(r.wait(as("other", ""), one), c.other, 0)
		})
	}
}

func TestALineIsBoundedAndEndsWithTheStore(t *testing.T) {
	waiting(t, []core.Limit{bucket(1, time.Second)}, func(r *rig) {
		w := r.crowd(1+limit.MaxLine, acme)
		r.toldAtOnce(r.wait(acme, upTo(time.Hour)), (1+limit.MaxLine)*time.Second)
		r.must(r.node.Backend.Close())
		synctest.Wait()
		if i := slices.IndexFunc(w[1:], func(w *waiter) bool { return !errors.Is(w.err, core.ErrUnavailable) }); i >= 0 {
			r.t.Fatalf("waiter %d ended with %v", i, w[1+i].err)
		}
	})
}

func TestAWaiterFollowsTheCatalog(t *testing.T) {
	waiting(t, []core.Limit{bucket(1, time.Second)}, func(r *rig) {
		w := r.crowd(2, acme)
		r.setTenant(core.Tenant{Name: "acme", Blocked: true})
		r.ends(w[1], core.Blocked, time.Second)
		r.ends(r.wait(acme, upTo(time.Hour)), core.Blocked, 0)
	})
}

// counted is a namespace that counts its operations.
type counted struct {
	backend.Namespace
	updates chan struct{}
}

func (c counted) Update(ctx context.Context, db int, keys [][]byte, op backend.Op) (backend.Receipt, error) {
	c.updates <- struct{}{}
	return c.Namespace.Update(ctx, db, keys, op)
}

func (r *rig) turn(space backend.Namespace) *policy.Turn {
	op := &policy.Op{Request: policy.Request{Namespace: backend.DefaultNamespace, Subject: acme, Charge: upTo(time.Hour)}}
	r.must(r.node.Policies.Prepare(op))
	return op.Turn(space, 0)
}

func TestWorkGrowsWithTheWaitersAndNotWithTheirSquare(t *testing.T) {
	const waiters = 80
	waiting(t, []core.Limit{bucket(10, time.Second)}, func(r *rig) {
		space := counted{r.node.Backend.Namespace(backend.DefaultNamespace), make(chan struct{}, waiters*waiters)}
		var last *waiter
		for range waiters {
			last = r.start(func(ctx context.Context) (core.Decision, error) { return core.Decision{}, r.turn(space).Await(ctx) })
		}
		r.ends(last, "", (waiters-1)*100*ms)
		if n := len(space.updates); n > 4*waiters {
			r.t.Fatalf("%d waiters took %d operations", waiters, n)
		}
	})
}

func TestTheTicketOfADeadNodeLapses(t *testing.T) {
	waiting(t, []core.Limit{bucket(10, time.Second)}, func(r *rig) {
		r.expect(acme, one, core.Allowed, 0)
		space, other := r.node.Backend.Namespace(backend.DefaultNamespace), policy.NewService(r.node.Catalog, r.node.Usage, r.node.Alerts)
		op := &policy.Op{Request: policy.Request{Subject: acme, Charge: upTo(time.Hour)}}
		r.must(other.Prepare(op))
		dead := op.Turn(space, 0)
		receipt, err := dead.Update(r.t.Context(), dead)
		r.must(errors.Join(err, receipt.Parked.Wait(r.t.Context()))) // and it never runs again
		r.ends(r.wait(acme, upTo(time.Minute)), core.Allowed, 3*time.Second)
	})
}

func TestBadWaitsAndPausesAreRefused(t *testing.T) {
	r := newRig(t, bucket(1, time.Second))
	for field, err := range map[string]error{
		"wait":         r.checkErr(acme, upTo(-1)),
		"pause":        r.Adjust(t.Context(), acme, core.Charge{Pause: core.MaxPause + 1}),
		"also[0].wait": r.checkErr(acme, core.Charge{Also: []core.Check{{Charge: upTo(1)}}}),
		"cost":         r.checkErr(acme, core.Charge{Cost: 2, Wait: time.Hour}),
	} {
		if fault, ok := errors.AsType[*core.InvalidError](err); !ok || fault.Field != field {
			t.Errorf("got %v, want a fault in %s", err, field)
		}
	}
	r.fails(r.checkErr(acme, core.Charge{Pause: 1}), core.ErrInvalid)
	r.fails(r.Adjust(t.Context(), acme, upTo(1)), core.ErrInvalid)
	r.used(acme, 0)
}

package valkeystore_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/pubsub"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestSeveralNodes(t *testing.T) {
	onBoth(t, func(t *testing.T, v *testkit.Valkey) {
		for name, test := range map[string]func(*testing.T, []member){
			"AdmitExactlyTheLimitOnAHotKey":     admitExactlyTheLimitOnAHotKey,
			"ChargeASharedLimitAllOrNone":       chargeASharedLimitAllOrNone,
			"GrantOneClaim":                     grantOneClaim,
			"GiveGrowingFences":                 giveGrowingFences,
			"InvalidateEachOthersTags":          invalidateEachOthersTags,
			"DoNotRefreshByAFillTheyNeverSaw":   doNotRefreshByAFillTheyNeverSaw,
			"KeepNamespacesApart":               keepNamespacesApart,
			"FollowTheCatalog":                  followTheCatalog,
			"LetOneConditionalCatalogChangeWin": letOneConditionalCatalogChangeWin,
			"SumTheirUsage":                     sumTheirUsage,
			"PassEventsOn":                      passEventsOn,
		} {
			t.Run(name, func(t *testing.T) {
				url := private(v)
				test(t, []member{join(t, url), join(t, url), join(t, url)})
			})
		}
	})
}

// together runs work on 16 goroutines of each node, and returns the sum of its results.
func together(t *testing.T, nodes []member, work func(m member, worker int) (int64, error)) int64 {
	t.Helper()
	var sum atomic.Int64
	var wg sync.WaitGroup
	for worker := range 16 * len(nodes) {
		wg.Go(func() {
			n, err := work(nodes[worker%len(nodes)], worker)
			if sum.Add(n); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	return sum.Load()
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

// untilRefused counts the checks that are allowed before the first that is not.
func untilRefused(check func() (core.Decision, error)) (allowed int64, err error) {
	for {
		d, err := check()
		if err != nil || d.Outcome != core.Allowed {
			return allowed, err
		}
		allowed++
	}
}

func admitExactlyTheLimitOnAHotKey(t *testing.T, nodes []member) {
	limit := core.Limit{Limit: 3000, Period: time.Hour}
	equal(t, "the number allowed", together(t, nodes, func(m member, _ int) (int64, error) {
		return untilRefused(func() (core.Decision, error) { return m.CheckKey(t.Context(), "hot", limit, 1) })
	}), limit.Limit)
}

// In a cluster the limit for all is in another slot than each tenant's.
func chargeASharedLimitAllOrNone(t *testing.T, nodes []member) {
	const tenants, own, shared = 8, 50, 333
	subject := func(i int) core.Subject {
		return core.Subject{Policy: "p", Tenant: strconv.Itoa(i % tenants), Limits: []core.Limit{
			{Name: "own", Limit: own, Period: time.Hour},
			{Name: "shared", Limit: shared, Period: time.Hour, Per: core.PerAll},
		}}
	}
	equal(t, "the number allowed", together(t, nodes, func(m member, worker int) (int64, error) {
		return untilRefused(func() (core.Decision, error) { return m.Check(t.Context(), subject(worker), core.Charge{}) })
	}), shared)
	var charged int64
	for i := range tenants {
		used := must(nodes[0].Usage(t.Context(), subject(i)))(t).Limits[0].Used
		equal(t, "a tenant being within its limit", used <= own, true)
		charged += used
	}
	equal(t, "the sum of the tenants' charges", charged, shared)
}

func grantOneClaim(t *testing.T, nodes []member) {
	const keys = 20
	equal(t, "the number of runs", together(t, nodes, func(m member, _ int) (runs int64, err error) {
		for i := range keys {
			key := strconv.Itoa(i)
			claim, err := m.Begin(t.Context(), key, core.Request{Fingerprint: "f", Lock: time.Hour, Wait: time.Hour})
			if claim.State == core.Acquired {
				runs, err = runs+1, m.Complete(t.Context(), key, claim.Token, []byte(key))
			} else if err == nil && string(claim.Result) != key {
				err = fmt.Errorf("key %s: got %+v", key, claim)
			}
			if err != nil {
				return runs, err
			}
		}
		return runs, nil
	}), keys)
}

func giveGrowingFences(t *testing.T, nodes []member) {
	var last, holders atomic.Int64
	together(t, nodes, func(m member, _ int) (int64, error) {
		token, err := m.Acquire(t.Context(), "lock", core.Lease{TTL: time.Hour, Wait: time.Hour})
		if err != nil {
			return 0, err
		}
		if before := last.Swap(int64(token)); holders.Add(1) != 1 || before >= int64(token) {
			t.Errorf("token %d came after %d, with %d holders", token, before, holders.Load())
		}
		holders.Add(-1)
		return 0, m.ReleaseLease(t.Context(), "lock", token)
	})
}

func tagged(value string) core.Item {
	return core.Item{Value: []byte(value), TTL: time.Hour, Tags: []string{"a", "b"}}
}

func invalidateEachOthersTags(t *testing.T, nodes []member) {
	ctx, a, b := t.Context(), nodes[0], nodes[1]
	for range 20 {
		testkit.NoError(t, a.Put(ctx, "page", tagged("stored")))
		equal(t, "the entry", must(a.Get(ctx, "page", core.Lookup{}))(t).State, core.Hit)
		testkit.NoError(t, b.Invalidate(ctx, nil, []string{"b"}))
		entry := must(a.Get(ctx, "page", core.Lookup{}))(t)
		equal(t, "the invalidated entry", entry.State, core.Fill)
		testkit.NoError(t, b.Invalidate(ctx, nil, []string{"a"}))
		is(t, a.Fill(ctx, "page", entry.Token, tagged("overtaken")), core.ErrNotOwner)
		entry = must(a.Get(ctx, "page", core.Lookup{}))(t)
		testkit.NoError(t, a.Fill(ctx, "page", entry.Token, tagged("new")))
	}
}

// The first run of the refresh is on a copy with a claim that has long been
// filled. It parks, and that must not count as having waited for the fill.
func doNotRefreshByAFillTheyNeverSaw(t *testing.T, nodes []member) {
	ctx, a, b := t.Context(), nodes[0], nodes[1]
	token := must(a.Get(ctx, "page", core.Lookup{Fill: time.Hour}))(t).Token
	testkit.NoError(t, b.Fill(ctx, "page", token, tagged("old")))
	equal(t, "the refresh", must(a.Get(ctx, "page", core.Lookup{Refresh: true, Wait: time.Hour}))(t).State, core.Fill)
}

func keepNamespacesApart(t *testing.T, nodes []member) {
	for i, place := range [][2]string{{"a", "b:0:k"}, {"a:0:b", "k"}, {"a%3A0%3Ab", "k"}, {"{a}", "k"}, {"*", "k"}} {
		equal(t, "the first claim in "+place[0], must(nodes[i%3].Namespace(place[0]).Begin(t.Context(), place[1], request))(t).State, core.Acquired)
	}
}

func plan(name string, limit int64) core.Policy {
	return core.Policy{Name: name, Limits: []core.Limit{{Name: "rate", Limit: limit, Period: time.Hour}}}
}

func followTheCatalog(t *testing.T, nodes []member) {
	ctx, from, to := t.Context(), nodes[0].node.Catalog, nodes[1].node.Catalog
	for i := range 140 { // more than the list of changes holds
		_, _, err := from.PutPolicy(ctx, plan("p"+strconv.Itoa(i), 1), catalog.Condition{})
		testkit.NoError(t, err)
	}
	testkit.NoError(t, from.DeletePolicy(ctx, "p0", catalog.Condition{}))
	testkit.Eventually(t, "the other node", func() bool { return to.View().Policy("p139") != nil && to.View().Policy("p0") == nil })
	policies, _, err := to.Policies(catalog.Page{Size: 1000})
	testkit.NoError(t, err)
	equal(t, "the number of policies", len(policies), 139)
}

func letOneConditionalCatalogChangeWin(t *testing.T, nodes []member) {
	equal(t, "the number of winners", together(t, nodes, func(m member, worker int) (int64, error) {
		_, _, err := m.node.Catalog.PutPolicy(t.Context(), plan("p", int64(worker+1)), catalog.Condition{Absent: true})
		if errors.Is(err, catalog.ErrVersion) {
			return 0, nil
		}
		return 1, err
	}), 1)
}

func sumTheirUsage(t *testing.T, nodes []member) {
	subject := core.Subject{Policy: "p", Tenant: "acme", Limits: plan("p", 30).Limits}
	together(t, nodes, func(m member, _ int) (int64, error) {
		_, err := m.Check(t.Context(), subject, core.Charge{})
		return 0, err
	})
	nodes[1].node.Usage.Close() // which stores their counts now
	nodes[2].node.Usage.Close()
	var got [2]int64
	for _, m := range must(nodes[0].node.Usage.History(t.Context(), "default", "p", "acme", time.Time{}, time.Time{}))(t).Minutes {
		got[0], got[1] = got[0]+m.Allowed, got[1]+m.Refused
	}
	equal(t, "allowed and refused", got, [2]int64{30, 18})
}

func passEventsOn(t *testing.T, nodes []member) {
	var subscribers []*pubsub.Subscriber
	for _, m := range nodes {
		s := m.node.Events.Namespace("shop").NewSubscriber(func() {})
		s.Subscribe(pubsub.Pattern, "*")
		subscribers = append(subscribers, s)
	}
	for _, event := range [][2]string{{"shop", "1"}, {"other", "secret"}, {"shop", "2"}} {
		must(nodes[0].node.Events.Namespace(event[0]).Send(t.Context(), pubsub.Channel, "news", []byte(event[1])))(t)
	}
	for _, s := range subscribers {
		var got []string
		testkit.Eventually(t, "the events", func() bool {
			for _, m := range must(s.Take())(t) {
				got = append(got, string(m.Payload))
			}
			return slices.Contains(got, "2")
		})
		equal(t, "what came", fmt.Sprint(got), "[1 2]")
	}
}

func TestNewNodeLoadsTheCatalog(t *testing.T) {
	t.Parallel()
	url := private(testkit.StartValkey(t))
	_, _, err := join(t, url).node.Catalog.PutPolicy(t.Context(), plan("api", 7), catalog.Condition{})
	testkit.NoError(t, err)
	d := must(join(t, url, engine.WithPolicies(plan("api", 100))).Check(t.Context(), core.Subject{Policy: "api", Tenant: "t"}, core.Charge{}))(t)
	equal(t, "what remains", d.Remaining, 6)
}

// Checks that go round the nodes make each of them read before it commits.
// Without MSETEX the script has to do as it does on an older Valkey.
func TestCountersThatRoam(t *testing.T) {
	onBoth(t, func(t *testing.T, v *testkit.Valkey) {
		const tenants, limit = 150, 12
		calls := func(command string) float64 {
			return sumOf(`cmdstat_`+command+`:calls=(\d+)`, v.Do("INFO", "commandstats"))
		}
		for _, rule := range []string{"+msetex", "-msetex"} {
			v.Do("ACL", "SETUSER", "default", rule)
			url := private(v)
			nodes := []member{join(t, url), join(t, url), join(t, url)}
			v.Do("CONFIG", "RESETSTAT")
			var turn atomic.Int64
			equal(t, "the number allowed", together(t, nodes, func(member, int) (allowed int64, _ error) {
				for i := int(turn.Add(1)); i <= tenants*(limit+3); i = int(turn.Add(1)) {
					d, err := nodes[i/tenants%3].Check(t.Context(), core.Subject{Policy: "p", Tenant: strconv.Itoa(i % tenants), Limits: []core.Limit{
						{Name: "window", Limit: limit, Period: time.Hour},
						{Name: "bucket", Algorithm: core.TokenBucket, Limit: 2 * limit, Period: time.Hour},
					}}, core.Charge{})
					if err != nil {
						return 0, err
					} else if d.Outcome == core.Allowed {
						allowed++
					}
				}
				return allowed, nil
			}), tenants*limit)
			equal(t, "reads outside the script", calls("mget") > calls("evalsha")+calls("eval"), true)
			keyspace := v.Do("INFO", "keyspace")
			equal(t, "the number of keys that expire", sumOf(`expires=(\d+)`, keyspace), sumOf(`:keys=(\d+)`, keyspace))
		}
	})
}

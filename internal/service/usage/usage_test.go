package usage_test

import (
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/service/usage"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func open(t *testing.T, cfg node.Config) *node.Node {
	t.Helper()
	n, err := node.Open(cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n
}

func record(n *node.Node, at time.Time, tenant string, outcomes ...core.Outcome) {
	for _, outcome := range outcomes {
		n.Usage.Record(&usage.Event{Wall: at.UnixMilli(), Namespace: "shop", Policy: "api", Tenant: tenant, Outcome: outcome})
	}
}

func history(t *testing.T, n *node.Node, tenant string, from, to time.Time) []usage.Minute {
	t.Helper()
	found, err := n.Usage.History(t.Context(), "shop", "api", tenant, from, to)
	if err != nil {
		t.Fatal(err)
	}
	equal(t, found.Partial, false)
	return found.Minutes
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := testkit.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

var unbounded time.Time

func TestHistory(t *testing.T) {
	now := time.Date(2027, time.March, 1, 12, 0, 30, 0, time.UTC)
	noon, before := now.Truncate(time.Minute), now.Truncate(time.Minute).Add(-time.Minute)
	cfg := node.Config{Dir: t.TempDir(), Clock: func() time.Time { return now }}

	// Some counts are stored by the time they are read, and some are not.
	n := open(t, cfg)
	record(n, before, "acme", core.Allowed, core.Exempt, core.Refused)
	record(n, now, "acme", core.Blocked)
	record(n, now, "", core.Allowed)
	n.Close()
	n = open(t, cfg)
	record(n, now, "acme", core.WouldRefuse)
	record(n, now, "other", core.Allowed)
	n.Usage.Record(&usage.Event{Wall: now.UnixMilli(), Namespace: "blog", Policy: "api", Tenant: "acme", Outcome: core.Allowed})

	first := usage.Minute{Start: before, Counts: usage.Counts{Allowed: 2, Refused: 1}}
	second := usage.Minute{Start: noon, Counts: usage.Counts{Refused: 1, WouldRefuse: 1}}
	equal(t, history(t, n, "acme", unbounded, unbounded), []usage.Minute{first, second})
	equal(t, history(t, n, "acme", unbounded, noon), []usage.Minute{first})
	equal(t, history(t, n, "acme", now, now.Add(time.Hour)), []usage.Minute{second})
	second.Allowed = 2
	equal(t, history(t, n, "", unbounded, unbounded), []usage.Minute{first, second})
	equal(t, n.Usage.Totals(), []usage.Total{
		{Namespace: "blog", Policy: "api", Counts: usage.Counts{Allowed: 1}},
		{Namespace: "shop", Policy: "api", Counts: usage.Counts{Allowed: 1, WouldRefuse: 1}},
	})
}

func active(t *testing.T, n *node.Node) (pairs int, partial bool) {
	t.Helper()
	partial, err := n.Usage.Active(t.Context(), "shop", time.Hour, func(batch []usage.Pair) error {
		pairs += len(batch)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return pairs, partial
}

func storedKeys(t *testing.T, n *node.Node) (keys [][]byte) {
	t.Helper()
	if err := n.Backend.Namespace(backend.SystemNamespace).Each(t.Context(), 2, func(key []byte, _ backend.Value) bool {
		keys = append(keys, slices.Clone(key))
		return true
	}); err != nil {
		t.Fatal(err)
	}
	return keys
}

func change(t *testing.T, n *node.Node, db int, key []byte, op backend.OpFunc) {
	t.Helper()
	if err := backend.Run(t.Context(), n.Backend.Namespace(backend.SystemNamespace), db, [][]byte{key}, op); err != nil {
		t.Fatal(err)
	}
}

func TestHistoryIsExactFor100000Tenants(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var skipped atomic.Int64 // sleeping through a day would run all of its upkeep
		clock := func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
		n := open(t, node.Config{Clock: clock})
		const tenants = 100_000
		name := func(i int) string { return fmt.Sprintf("%036d", i) } // as long as a UUID
		for round := range int64(2) {
			for i := range tenants {
				record(n, clock(), name(i), core.Allowed, core.Refused)
			}
			time.Sleep(time.Minute)
			synctest.Wait()
			pairs, partial := active(t, n)
			equal(t, pairs, tenants)
			equal(t, partial, false)
			for i := 0; i < tenants; i += 997 {
				equal(t, history(t, n, name(i), unbounded, unbounded)[round].Counts, usage.Counts{Allowed: 1, Refused: 1})
			}
		}
		equal(t, len(storedKeys(t, n)), 1026)
		equal(t, n.Usage.Totals()[0].Allowed, 2*tenants)

		skipped.Add(int64(usage.Retention + time.Hour))
		time.Sleep(time.Minute)
		synctest.Wait()
		equal(t, len(storedKeys(t, n)), 0)
	})
}

func TestHistorySaysWhenItHadNoRoom(t *testing.T) {
	now := time.Now()
	n := open(t, node.Config{Clock: func() time.Time { return now }})
	n.Usage.Close() // so that nothing is stored early
	const tenants = 60_000
	name := func(i int) string { return fmt.Sprintf("%0512d", i) }
	for i := range tenants {
		record(n, now, name(i), core.Allowed)
	}
	pairs, partial := active(t, n)
	late := testkit.Must(n.Usage.History(t.Context(), "shop", "api", name(tenants-1), unbounded, unbounded))
	if pairs >= tenants || !partial || !late.Partial {
		t.Errorf("%d pairs, partial %v, and a late one has %+v", pairs, partial, late)
	}
	equal(t, history(t, n, "", unbounded, unbounded)[0].Allowed, tenants)
}

func TestHistorySaysWhenAPageIsFullOrEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := open(t, node.Config{})
		partial := func(tenant string) bool {
			time.Sleep(time.Minute)
			synctest.Wait()
			return testkit.Must(n.Usage.History(t.Context(), "shop", "api", tenant, unbounded, unbounded)).Partial
		}
		record(n, time.Now(), "acme", core.Allowed)
		equal(t, partial("acme"), false)
		for _, key := range storedKeys(t, n) {
			change(t, n, 2, key, func(tx backend.Tx) error {
				if tx.Get(key).Kind == backend.Cached {
					tx.Delete(key, backend.Lazy)
				}
				return nil
			})
		}
		record(n, time.Now(), "acme", core.Allowed) // which begins its page again
		equal(t, partial("acme"), true)
		_, short := active(t, n)
		equal(t, short, true)

		for i := range 1000 {
			n.Usage.Record(&usage.Event{Wall: time.Now().UnixMilli(), Namespace: "shop", Policy: strconv.Itoa(i), Tenant: "many", Outcome: core.Allowed})
		}
		equal(t, partial("many"), true)
		equal(t, partial("other"), false)
	})
}

func TestRowsOfFormat1AreRead(t *testing.T) {
	now := time.Date(2027, time.March, 1, 12, 5, 0, 0, time.UTC)
	n := open(t, node.Config{Clock: func() time.Time { return now }})
	key := fmt.Appendf(nil, "penstock:usage:shop:api:a+b:%d", now.Unix()/3600)
	change(t, n, 1, key, func(tx backend.Tx) error {
		return ops.PutItem(tx, key, core.Item{Value: []byte{10, 20, 8, 0}, TTL: time.Hour})
	})
	pairs, _ := active(t, n)
	equal(t, pairs, 1)
	record(n, now, "a b", core.Allowed)
	n.Usage.Close()
	equal(t, history(t, n, "a b", unbounded, unbounded), []usage.Minute{{Start: now, Counts: usage.Counts{Allowed: 11, Refused: 4}}})
	pairs, _ = active(t, n)
	equal(t, pairs, 1)
}

func TestPoliciesAreBounded(t *testing.T) {
	n := open(t, node.Config{})
	for i := range 2 * usage.MaxPolicies {
		n.Usage.Record(&usage.Event{Policy: strconv.Itoa(i), Address: strconv.Itoa(i), Outcome: core.Allowed})
	}
	equal(t, len(n.Usage.Totals()), usage.MaxPolicies)
}

func TestRefusals(t *testing.T) {
	n, at := open(t, node.Config{}), time.UnixMilli(time.Now().UnixMilli()).UTC()
	for i := range 8 * usage.MaxRefusals {
		record(n, at, strconv.Itoa(i), core.Refused)
	}
	for i := range usage.MaxRefusals {
		n.Usage.Record(&usage.Event{Namespace: "shop", Tenant: "noisy", Caller: strconv.Itoa(i), Outcome: core.Refused})
	}
	for i := range int64(244) {
		record(n, at, "other"+strconv.FormatInt(i, 10), core.Refused)
		n.Usage.Record(&usage.Event{
			Wall: at.UnixMilli() + i, Namespace: "shop", Policy: "api", Tenant: "t", Caller: "c", Address: "a", Limit: "rate", Cost: i, Outcome: core.WouldRefuse,
		})
	}
	record(n, at, "t", core.Allowed)

	got, noisy := n.Usage.Refusals("shop"), 0
	for _, refusal := range got {
		if refusal.Tenant == "noisy" {
			noisy++
		}
	}
	if len(got) != usage.MaxRefusals || noisy > usage.MaxRefusals/16 {
		t.Errorf("%d refusals, %d of one tenant", len(got), noisy)
	}
	equal(t, got[0], usage.Refusal{
		Namespace: "shop", Policy: "api", Tenant: "t", Caller: "c", Address: "a", Limit: "rate", Outcome: core.WouldRefuse,
		Times: 244, Since: at, Time: at.Add(243 * time.Millisecond), Cost: 243,
	})
	equal(t, n.Usage.Refusals("blog"), nil)
}

func TestHistorySaysWhenACrashLostSome(t *testing.T) {
	for _, shared := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var skipped atomic.Int64
			clock := func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
			system := open(t, node.Config{Wall: clock}).Backend.Namespace(backend.SystemNamespace)
			start := func() *usage.Recorder {
				r := usage.Open(system, shared, nil, clock, slog.New(slog.DiscardHandler))
				t.Cleanup(r.Close)
				return r
			}
			check := func(r *usage.Recorder) {
				r.Record(&usage.Event{Wall: clock().UnixMilli(), Namespace: "shop", Policy: "api", Tenant: "acme", Outcome: core.Allowed})
				synctest.Wait()
			}
			reader := start()
			partial := func(from time.Time) bool {
				return testkit.Must(reader.History(t.Context(), "shop", "api", "acme", from, unbounded)).Partial
			}

			clean := start()
			check(clean)
			clean.Close()
			check(reader)
			skipped.Add(int64(time.Minute))
			equal(t, partial(unbounded), false)

			check(start()) // and never stores that, as no real time passes
			equal(t, partial(unbounded), !shared)
			skipped.Add(int64(time.Minute))
			equal(t, partial(unbounded), true)
			skipped.Add(int64(2 * time.Hour))
			equal(t, partial(unbounded), true)
			equal(t, partial(clock().Add(-time.Hour)), false)
		})
	}
}

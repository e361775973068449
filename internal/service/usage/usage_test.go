package usage_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/node"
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
	minutes, err := n.Usage.History(t.Context(), "shop", "api", tenant, from, to)
	if err != nil {
		t.Fatal(err)
	}
	return minutes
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

func TestHistoryIsBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var skipped atomic.Int64 // sleeping through a day would run all of its upkeep
		clock := func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
		n := open(t, node.Config{Clock: clock})
		rows := func() (count int) {
			time.Sleep(time.Minute)
			synctest.Wait()
			if err := n.Backend.Namespace(backend.SystemNamespace).Each(t.Context(), 1, func([]byte, backend.Value) bool {
				count++
				return true
			}); err != nil {
				t.Fatal(err)
			}
			return count
		}
		const tenants = 3 * usage.MaxTenants
		for i := range tenants {
			record(n, clock(), strconv.Itoa(i), core.Allowed)
		}
		equal(t, rows(), usage.MaxTenants+1)
		equal(t, history(t, n, "", unbounded, unbounded)[0].Allowed, tenants)
		equal(t, n.Usage.Totals()[0].Allowed, tenants)

		skipped.Add(int64(time.Hour))
		equal(t, rows(), usage.MaxTenants+1)
		record(n, clock(), "late", core.Allowed)
		equal(t, len(history(t, n, "late", unbounded, unbounded)), 1)

		skipped.Add(int64(usage.Retention + time.Hour))
		equal(t, rows(), 0)
	})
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
	for i := range 4 * usage.MaxRefusals {
		record(n, at, strconv.Itoa(i), core.Refused)
	}
	for range usage.MaxRefusals {
		record(n, at, "noisy", core.Refused)
	}
	n.Usage.Record(&usage.Event{
		Wall: at.UnixMilli(), Namespace: "shop", Policy: "api", Tenant: "t", Caller: "c", Address: "a", Limit: "rate", Outcome: core.WouldRefuse,
	})
	record(n, at, "t", core.Allowed)

	got, noisy := n.Usage.Refusals("shop"), 0
	for _, refusal := range got {
		if refusal.Tenant == "noisy" {
			noisy++
		}
	}
	if len(got) != usage.MaxRefusals || noisy > 32 {
		t.Errorf("%d refusals, %d of one tenant", len(got), noisy)
	}
	equal(t, got[0], usage.Refusal{
		Time: at, Namespace: "shop", Policy: "api", Tenant: "t", Caller: "c", Address: "a", Limit: "rate", Outcome: core.WouldRefuse,
	})
	equal(t, n.Usage.Refusals("blog"), nil)
}

package usage_test

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/service/usage"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/valkeystore"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// shop has one policy, and a tenant in its catalog.
func shop(clock func() time.Time) node.Config {
	return node.Config{Clock: clock, Catalog: catalog.Static{
		Policies: []core.Policy{{Name: "api", Limits: []core.Limit{{Name: "rate", Limit: 100, Period: time.Second}}}},
		Tenants:  []core.Tenant{{Name: "listed"}},
	}}
}

func madeUp(n *node.Node, policy, tenant string) {
	n.Usage.Record(&usage.Event{Wall: n.Now().UnixMilli(), Namespace: backend.DefaultNamespace, Policy: policy, Tenant: tenant, Outcome: core.Allowed})
}

// checkKnown makes a check of each kind of known tenant.
func checkKnown(t *testing.T, n *node.Node) {
	t.Helper()
	e := testkit.Must(engine.Open("", node.Use(n)))
	testkit.Must(e.Check(t.Context(), core.Subject{Policy: "api", Tenant: "listed"}, core.Charge{}))
	testkit.Must(e.Check(t.Context(), core.Subject{Policy: "api", Tenant: "keyed"}, core.Charge{Verified: true}))
}

func wantAllowed(t *testing.T, n *node.Node, want int64, tenants ...string) {
	t.Helper()
	for _, tenant := range tenants {
		var sum usage.Counts
		for _, m := range testkit.Must(n.Usage.History(t.Context(), backend.DefaultNamespace, "api", tenant, unbounded, unbounded)).Minutes {
			sum.Add(m.Counts)
		}
		if sum.Allowed != want {
			t.Errorf("the history of %q has %d checks, want %d", tenant, sum.Allowed, want)
		}
	}
}

func TestMadeUpTenantsTakeLittleOfValkey(t *testing.T) {
	const memory, flood = 64 << 20, 3000
	const anHour = memory / 10 / 25
	var skipped atomic.Int64
	noon := time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)
	cfg := shop(func() time.Time { return noon.Add(time.Duration(skipped.Load())) })
	cfg.Connect = valkeystore.At(testkit.StartValkey(t, "--maxmemory", strconv.Itoa(memory)).URL + "?timeout=30s")
	onANode := func(do func(*node.Node)) { // which stores its counts when it stops
		n := open(t, cfg)
		do(n)
		testkit.NoError(t, n.Close())
	}

	onANode(func(n *node.Node) { madeUp(n, "api", "early") })
	for round := range 3 {
		onANode(func(n *node.Node) {
			for i := range flood {
				madeUp(n, "api", fmt.Sprintf("%d-%0200d", round, i))
			}
		})
		skipped.Add(int64(time.Minute))
	}
	onANode(func(n *node.Node) {
		checkKnown(t, n)
		madeUp(n, "api", "early")
	})

	n, size := open(t, cfg), 0
	testkit.NoError(t, n.Backend.Namespace(backend.SystemNamespace).Each(t.Context(), 2, func(key []byte, v backend.Value) bool {
		size += len(key) + len(v.Data)
		return true
	}))
	if size > anHour {
		t.Errorf("an hour's history takes %d bytes, want at most %d", size, anHour)
	}
	wantAllowed(t, n, 1, "listed", "keyed")
	wantAllowed(t, n, 2, "early")
	wantAllowed(t, n, 3*flood+4, "")
	equal(t, testkit.Must(n.Usage.Active(t.Context(), backend.DefaultNamespace, time.Hour, func([]usage.Pair) error { return nil })), true)

	skipped.Add(int64(time.Hour))
	onANode(func(n *node.Node) { madeUp(n, "api", "late") })
	wantAllowed(t, n, 1, "late")
}

func TestKnownTenantsKeepTheirHistoryWhereOthersFindNoRoom(t *testing.T) {
	now := time.Now()
	cfg := shop(func() time.Time { return now })
	cfg.Dir = t.TempDir()
	n := open(t, cfg)
	for i := range 1000 { // which fills their pages
		madeUp(n, strconv.Itoa(i), "listed")
		madeUp(n, strconv.Itoa(i), "keyed")
	}
	testkit.NoError(t, n.Close())
	n = open(t, cfg)
	checkKnown(t, n)
	n.Usage.Close()
	wantAllowed(t, n, 1, "listed", "keyed")

	for i := range 60_000 { // which fills the memory, now that nothing is stored
		madeUp(n, "api", fmt.Sprintf("%0512d", i))
	}
	n.Usage.Record(&usage.Event{Wall: now.UnixMilli(), Namespace: backend.DefaultNamespace, Policy: "api", Tenant: "last", Outcome: core.Allowed, Known: true})
	wantAllowed(t, n, 1, "last")
}

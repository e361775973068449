package catalog_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

var always catalog.Condition

func open(t *testing.T, cfg node.Config) *node.Node {
	t.Helper()
	n, err := node.Open(cfg)
	testkit.NoError(t, err)
	t.Cleanup(func() { n.Close() })
	return n
}

func wantErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got error %v, want %v", got, want)
	}
}

func errOf[T any](_ catalog.Entry[T], _ bool, err error) error { return err }

func api(limit int64) core.Policy {
	return core.Policy{
		Name:   "api",
		Limits: []core.Limit{{Name: "rate", Limit: limit, Period: time.Second}},
		Plans:  map[string]core.Plan{"pro": {"rate": {Limit: 100}}, "pro2": {"rate": {Limit: 200}}, "Pro": {"rate": {Limit: 300}}},
	}
}

func withAPI(limit int64) catalog.Static { return catalog.Static{Policies: []core.Policy{api(limit)}} }

func TestLayers(t *testing.T) {
	c := open(t, node.Config{Catalog: withAPI(1)}).Catalog
	inEffect := func(limit int64, source catalog.Source) {
		t.Helper()
		entry, err := c.Policy("api")
		testkit.NoError(t, err)
		if entry.Source != source || entry.Value.Limits[0].Limit != limit || c.View().Policy("api").Limits[0].Limit != limit {
			t.Fatalf("got %+v, want a limit of %d from %s", entry, limit, source)
		}
	}
	wantErr(t, c.DeletePolicy(t.Context(), "api", always), catalog.ErrConflict)
	testkit.NoError(t, errOf(c.PutPolicy(t.Context(), api(2), always)))
	testkit.NoError(t, c.SetStatic(withAPI(3)))
	inEffect(2, catalog.FromAPI)
	testkit.NoError(t, c.DeletePolicy(t.Context(), "api", always))
	inEffect(3, catalog.FromConfig)

	wantErr(t, c.SetStatic(withAPI(0)), core.ErrInvalid)
	wantErr(t, c.SetStatic(catalog.Static{Policies: []core.Policy{api(4), api(5)}}), core.ErrInvalid)
	wantErr(t, errOf(c.PutPolicy(t.Context(), api(0), always)), core.ErrInvalid)
	wantErr(t, errOf(c.PutTenant(t.Context(), core.Tenant{Name: "acme", Plan: "gold"}, always)), core.ErrInvalid)
	inEffect(3, catalog.FromConfig)

	testkit.NoError(t, c.SetStatic(catalog.Static{}))
	wantErr(t, c.DeletePolicy(t.Context(), "api", always), catalog.ErrNotFound)
	if c.View().Policy("api") != nil {
		t.Error("the policy outlived its config")
	}
}

func TestStoringWhatTheConfigSaysKeepsFollowingIt(t *testing.T) {
	static := func(limit int64, blocked bool) catalog.Static {
		return catalog.Static{Policies: []core.Policy{api(limit)}, Tenants: []core.Tenant{{Name: "acme", Blocked: blocked}}}
	}
	c := open(t, node.Config{Catalog: static(1, false)}).Catalog
	testkit.NoError(t, errOf(c.PutPolicy(t.Context(), api(1), always)))
	testkit.NoError(t, errOf(c.PutTenant(t.Context(), core.Tenant{Name: "acme"}, always)))
	testkit.NoError(t, c.SetStatic(static(2, true)))
	if limit, tenant := c.View().Policy("api").Limits[0].Limit, c.View().Tenant("acme"); limit != 2 || !tenant.Blocked {
		t.Errorf("after a reload the limit is %d, and the tenant %+v", limit, tenant)
	}
}

func TestEntriesSurviveARestart(t *testing.T) {
	dir, until := t.TempDir(), time.UnixMilli(time.Now().Add(time.Hour).UnixMilli()).UTC()
	policy := core.Policy{
		Name: "llm", DryRun: true,
		Limits: []core.Limit{
			{Name: "rate", Algorithm: core.TokenBucket, Limit: core.MaxCount, Period: time.Minute, Burst: 7, Per: core.PerCaller, DryRun: true},
			{Name: "tokens", Limit: 5, Calendar: core.Month, TimeZone: "Asia/Tokyo", Unit: "tokens", Durable: true},
		},
		Plans: map[string]core.Plan{"pro": {"rate": {Limit: 1, Burst: 2, Period: time.Hour}}},
	}
	tenant := core.Tenant{
		Name: `a:"b" <ø>`, Plan: "pro", Blocked: true, BillingDay: 31,
		Overrides: []core.Override{{Policy: "llm", Name: "tokens", Patch: core.Patch{Limit: 9}, Expires: until}},
	}

	n := open(t, node.Config{Dir: dir})
	testkit.NoError(t, errOf(n.Catalog.PutPolicy(t.Context(), policy, always)))
	stored, _, err := n.Catalog.PutTenant(t.Context(), tenant, always)
	testkit.NoError(t, err)
	testkit.NoError(t, errOf(n.Catalog.PutTenant(t.Context(), core.Tenant{Name: "gone", Exempt: true}, always)))
	testkit.NoError(t, n.Catalog.DeleteTenant(t.Context(), "gone", always))
	key, _, err := n.Catalog.PutKey(t.Context(), catalog.Key{Name: "root", Role: access.Admin}, always)
	testkit.NoError(t, err)
	testkit.NoError(t, n.Catalog.SetDryRun(t.Context(), until))
	testkit.NoError(t, n.Close())

	c := open(t, node.Config{Dir: dir}).Catalog
	gotPolicy, err := c.Policy("llm")
	testkit.NoError(t, err)
	tenants, _, err := c.Tenants("", catalog.Page{})
	testkit.NoError(t, err)
	want := []catalog.Entry[core.Tenant]{{Value: tenant, Version: stored.Version, Source: catalog.FromAPI}}
	if diff := testkit.Diff(policy, gotPolicy.Value) + testkit.Diff(want, tenants) + testkit.Diff(until, c.DryRunUntil()); diff != "" {
		t.Error(diff)
	}
	if _, ok := c.Authenticate(key.Value.Secret); !ok {
		t.Error("the key was lost")
	}
}

func TestStoredForm(t *testing.T) {
	n := open(t, node.Config{})
	policy := core.Policy{Name: "api", Limits: api(1).Limits, Plans: map[string]core.Plan{"pro": {"rate": {Limit: 2}}}}
	testkit.NoError(t, errOf(n.Catalog.PutPolicy(t.Context(), policy, always)))
	testkit.NoError(t, errOf(n.Catalog.PutTenant(t.Context(), core.Tenant{Name: "acme", Plan: "pro"}, always)))
	testkit.NoError(t, errOf(n.Catalog.PutKey(t.Context(), catalog.Key{Name: "root", Role: access.Admin, Secret: strings.Repeat("a", 1000)}, always)))

	system, got := n.Backend.Namespace(backend.SystemNamespace), map[string]string{}
	testkit.NoError(t, system.Each(t.Context(), 0, func(key []byte, v backend.Value) bool {
		got[string(key)] = string(v.Data)
		return true
	}))
	want := map[string]string{
		"penstock:catalog:policy:api":  `{"format":1,"name":"api","limits":[{"name":"rate","limit":1,"period_ms":1000}],"plans":{"pro":{"rate":{"limit":2}}}}`,
		"penstock:catalog:tenant:acme": `{"format":1,"name":"acme","plan":"pro","inherits":{"fields":["billing_day","blocked","exempt"]}}`,
		"penstock:catalog:key:root": `{"format":1,"name":"root","role":"admin","namespace":"default",` +
			`"sha256":"41edece42d63e8d9bf515a9ba6932e1c20cbc9f5a5d134645adb5db1b9737ea3"}`,
	}
	if diff := testkit.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	key := []byte("penstock:catalog:tenant:acme")
	testkit.NoError(t, backend.Run(t.Context(), system, 0, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) error {
		tx.Put(key, backend.Value{Kind: backend.String, Data: []byte(`{"format":2,"name":"acme"}`)}, backend.Synced)
		return nil
	})))
	if _, err := catalog.Open(t.Context(), system, false, time.Now, catalog.Static{}); err == nil || !strings.Contains(err.Error(), "newer version") {
		t.Errorf("a later format opened with %v", err)
	}
}

func TestConditions(t *testing.T) {
	c, ctx := open(t, node.Config{}).Catalog, t.Context()
	wantErr(t, errOf(c.PutPolicy(ctx, api(1), catalog.Condition{Exists: true})), catalog.ErrVersion)
	first, created, err := c.PutPolicy(ctx, api(1), catalog.Condition{Absent: true})
	if err != nil || !created {
		t.Fatalf("created %v, error %v", created, err)
	}
	wantErr(t, errOf(c.PutPolicy(ctx, api(2), catalog.Condition{Absent: true})), catalog.ErrVersion)

	var won atomic.Int64
	var wg sync.WaitGroup
	for i := range int64(20) {
		wg.Go(func() {
			if errOf(c.PutPolicy(ctx, api(2+i), catalog.Condition{Version: first.Version})) == nil {
				won.Add(1)
			}
		})
	}
	if wg.Wait(); won.Load() != 1 {
		t.Errorf("%d updates of one version won", won.Load())
	}
	wantErr(t, c.DeletePolicy(ctx, "api", catalog.Condition{Version: first.Version}), catalog.ErrVersion)
}

func TestAFailedWriteChangesNothing(t *testing.T) {
	n := open(t, node.Config{Catalog: withAPI(1)})
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	wantErr(t, errOf(n.Catalog.PutPolicy(cancelled, api(2), always)), context.Canceled)
	testkit.NoError(t, n.Close())
	wantErr(t, errOf(n.Catalog.PutPolicy(t.Context(), api(2), always)), core.ErrUnavailable)
	if got := n.Catalog.View().Policy("api").Limits[0].Limit; got != 1 {
		t.Errorf("checks see a limit of %d", got)
	}
}

func TestPaging(t *testing.T) {
	static, plans := withAPI(1), []string{"", "pro", "pro2", "Pro"}
	want := map[string][]string{}
	for i := range 500 {
		tenant := core.Tenant{Name: fmt.Sprintf("%c*<%d", []rune(`aZé"\`)[i%5], i), Plan: plans[i%4]}
		static.Tenants = append(static.Tenants, tenant)
		want[""] = append(want[""], tenant.Name)
		if tenant.Plan != "" {
			want[tenant.Plan] = append(want[tenant.Plan], tenant.Name)
		}
	}
	c := open(t, node.Config{Catalog: static}).Catalog
	compare := func() {
		t.Helper()
		for _, plan := range plans {
			var got []string
			for page, more := (catalog.Page{Size: 25}), true; more; more = page.After != "" {
				entries, next, err := c.Tenants(plan, page)
				if err != nil || len(entries) == 0 || len(entries) > page.Size {
					t.Fatalf("a page of %d, error %v", len(entries), err)
				}
				for _, entry := range entries {
					got = append(got, entry.Value.Name)
				}
				page.After = next
			}
			if diff := testkit.Diff(slices.Sorted(slices.Values(want[plan])), got); diff != "" {
				t.Errorf("plan %q: %s", plan, diff)
			}
		}
	}
	compare()

	moved := want["pro"][0]
	testkit.NoError(t, errOf(c.PutTenant(t.Context(), core.Tenant{Name: moved, Plan: "Pro"}, always)))
	testkit.NoError(t, errOf(c.PutTenant(t.Context(), core.Tenant{Name: "brief", Plan: "pro"}, always)))
	testkit.NoError(t, c.DeleteTenant(t.Context(), "brief", always))
	want["pro"], want["Pro"] = want["pro"][1:], append(want["Pro"], moved)
	compare()

	if policies, next, err := c.Policies(catalog.Page{}); len(policies) != 1 || next != "" || err != nil {
		t.Errorf("policies %v, next %q, error %v", policies, next, err)
	}
	_, _, err := c.Tenants("", catalog.Page{Size: catalog.MaxPageSize + 1})
	wantErr(t, err, core.ErrInvalid)
}

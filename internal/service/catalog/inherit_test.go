package catalog_test

import (
	"slices"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/document"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/valkeystore"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A site is a node with a config file that a test edits.
type site struct {
	*testing.T
	cfg  node.Config
	node *node.Node
	name string // of the tenant
}

// onBoth runs each case on each back end, with a tenant of its own.
func onBoth(t *testing.T, cases map[string]func(*site)) {
	for _, store := range []string{"embedded", "valkey"} {
		t.Run(store, func(t *testing.T) {
			cfg := node.Config{Catalog: withAPI(1), Relaxed: true}
			if store == "valkey" {
				cfg.Connect = valkeystore.At(testkit.StartValkey(t).URL + "?timeout=30s")
			} else {
				cfg.Dir = t.TempDir()
			}
			for name, run := range cases {
				t.Run(name, func(t *testing.T) { run(&site{t, cfg, open(t, cfg), name}) })
			}
		})
	}
}

// file reloads a config file that has the tenant, if one is given.
func (s *site) file(tenant ...core.Tenant) {
	s.Helper()
	for i := range tenant {
		tenant[i].Name = s.name
	}
	s.cfg.Catalog.Tenants = tenant
	testkit.NoError(s, s.node.Catalog.SetStatic(s.cfg.Catalog))
}

func (s *site) restart() {
	s.Helper()
	testkit.NoError(s, s.node.Close())
	s.node = open(s.T, s.cfg)
}

func (s *site) update(change func(*core.Tenant)) {
	s.Helper()
	testkit.NoError(s, document.Tenants.Update(s.Context(), s.node.Catalog, s.name, func(t *core.Tenant) error {
		change(t)
		return nil
	}))
}

func block(t *core.Tenant)   { t.Blocked, t.Exempt = true, false }
func unblock(t *core.Tenant) { t.Blocked = false }

// want compares the tenant that checks go by, and the one that a list by plan shows.
func (s *site) want(tenant core.Tenant, source catalog.Source) {
	s.Helper()
	tenant.Name = s.name
	listed, _, err := s.node.Catalog.Tenants(tenant.Plan, catalog.Page{})
	testkit.NoError(s, err)
	i := slices.IndexFunc(listed, func(e catalog.Entry[core.Tenant]) bool { return e.Value.Name == s.name })
	if diff := testkit.Diff(&tenant, s.node.Catalog.View().Tenant(s.name)); diff != "" || i < 0 {
		s.Fatalf("listed at %d; %s", i, diff)
	}
	if diff := testkit.Diff(tenant, listed[i].Value) + testkit.Diff(source, listed[i].Source); diff != "" {
		s.Fatal(diff)
	}
}

func rates(limits ...int64) (overrides []core.Override) {
	for _, limit := range limits {
		overrides = append(overrides, core.Override{Policy: "api", Name: "rate", Patch: core.Patch{Limit: limit}})
	}
	return overrides
}

func TestWhatAChangeLeavesAloneFollowsTheFile(t *testing.T) {
	onBoth(t, map[string]func(*site){
		"block": func(s *site) {
			s.file(core.Tenant{Plan: "pro"})
			s.update(block)
			s.file(core.Tenant{Plan: "pro2", BillingDay: 7, Exempt: true})
			s.want(core.Tenant{Plan: "pro2", BillingDay: 7, Blocked: true}, catalog.FromAPI)
			s.file()
			s.want(core.Tenant{Blocked: true}, catalog.FromAPI)
			s.file(core.Tenant{Plan: "pro2"})
			s.restart()
			s.want(core.Tenant{Plan: "pro2", Blocked: true}, catalog.FromAPI)
			s.update(unblock)
			s.file(core.Tenant{Plan: "Pro"})
			s.restart()
			s.want(core.Tenant{Plan: "Pro"}, catalog.FromConfig)
		},
		"a block outlasts the file's": func(s *site) {
			s.update(block)
			s.file(core.Tenant{Blocked: true})
			s.update(func(t *core.Tenant) { t.BillingDay = 3 })
			s.file(core.Tenant{})
			s.want(core.Tenant{Blocked: true, BillingDay: 3}, catalog.FromAPI)
		},
		"block of an exempt tenant": func(s *site) {
			s.file(core.Tenant{Exempt: true})
			s.update(block)
			s.update(unblock)
			s.want(core.Tenant{Exempt: true}, catalog.FromConfig)
			s.update(block)
			s.update(func(t *core.Tenant) { *t = core.Tenant{Name: t.Name, Plan: "pro"} })
			s.want(core.Tenant{Plan: "pro"}, catalog.FromAPI)
		},
		"block before the file has the tenant": func(s *site) {
			s.update(block)
			s.update(unblock)
			s.file(core.Tenant{Plan: "pro"})
			s.want(core.Tenant{Plan: "pro"}, catalog.FromAPI)
		},
		"plan": func(s *site) {
			s.file(core.Tenant{Plan: "pro"})
			s.update(func(t *core.Tenant) { t.Plan = "" })
			s.file(core.Tenant{Plan: "pro2", Blocked: true})
			s.want(core.Tenant{Blocked: true}, catalog.FromAPI)
			s.update(func(t *core.Tenant) { t.Plan = "pro2" })
			s.want(core.Tenant{Plan: "pro2", Blocked: true}, catalog.FromConfig)
		},
		"temporary override": func(s *site) {
			granted := rates(9)
			granted[0].Expires = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
			s.file(core.Tenant{Plan: "pro", Overrides: rates(2)})
			s.update(func(t *core.Tenant) { t.Overrides = append(t.Overrides, granted...) })
			s.file(core.Tenant{Plan: "pro2", Overrides: rates(3, 4)})
			s.restart()
			s.want(core.Tenant{Plan: "pro2", Overrides: append(rates(3, 4), granted...)}, catalog.FromAPI)
			s.update(func(t *core.Tenant) { t.Overrides = t.Overrides[:2] })
			s.want(core.Tenant{Plan: "pro2", Overrides: rates(3, 4)}, catalog.FromConfig)
		},
		"the file's overrides": func(s *site) {
			s.file(core.Tenant{Overrides: rates(2, 3)})
			s.update(func(t *core.Tenant) { t.Overrides = rates(3) })
			s.file(core.Tenant{Overrides: rates(2, 4, 5)})
			s.want(core.Tenant{Overrides: rates(4, 5)}, catalog.FromAPI)
			s.update(func(t *core.Tenant) { t.Overrides = rates(5, 4) })
			s.want(core.Tenant{Overrides: rates(5, 4)}, catalog.FromAPI)
		},
		"too many overrides together": func(s *site) {
			most := core.Tenant{Name: s.name}
			for most.Validate() == nil {
				most.Overrides = append(most.Overrides, rates(2)...)
			}
			s.update(func(t *core.Tenant) { t.Overrides = most.Overrides[1:] })
			s.file(core.Tenant{Plan: "pro", Overrides: rates(3)})
			s.want(core.Tenant{Plan: "pro", Overrides: most.Overrides[1:]}, catalog.FromAPI)
		},
		"entry of format 1": func(s *site) {
			key, doc := []byte("penstock:catalog:tenant:"+s.name), `{"format":1,"name":"`+s.name+`","billing_day":3}`
			system := s.node.Backend.Namespace(backend.SystemNamespace)
			testkit.NoError(s, backend.Run(s.Context(), system, 0, [][]byte{key}, backend.OpFunc(func(tx backend.Tx) error {
				tx.Put(key, backend.Value{Kind: backend.String, Data: []byte(doc)}, backend.Synced)
				return nil
			})))
			s.file(core.Tenant{Plan: "pro", Exempt: true, Overrides: rates(2)})
			s.restart()
			s.want(core.Tenant{BillingDay: 3}, catalog.FromAPI)
			s.update(block)
			s.update(unblock)
			s.want(core.Tenant{BillingDay: 3}, catalog.FromAPI)
		},
		"dry run of a policy": func(s *site) {
			dryRun := func(on bool) {
				testkit.NoError(s, document.Policies.Update(s.Context(), s.node.Catalog, "api", func(p *core.Policy) error {
					p.DryRun = on
					return nil
				}))
			}
			want := func(limit int64, on bool, source catalog.Source) {
				s.Helper()
				if got := testkit.Must(s.node.Catalog.Policy("api")); got.Value.Limits[0].Limit != limit || got.Value.DryRun != on || got.Source != source {
					s.Errorf("got %+v", got)
				}
			}
			dryRun(true)
			testkit.NoError(s, s.node.Catalog.SetStatic(catalog.Static{}))
			want(1, true, catalog.FromAPI)
			s.cfg.Catalog = withAPI(2)
			s.restart()
			want(2, true, catalog.FromAPI)
			dryRun(false)
			want(2, false, catalog.FromConfig)
		},
	})
}

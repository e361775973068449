package engine_test

import (
	"context"
	"testing"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func upgrade(ctx context.Context, store core.Catalog) error {
	err := store.UpdateTenant(ctx, "acme", func(t *core.Tenant) error {
		t.Plan, t.Blocked = "pro", false
		return nil
	})
	return err
}

func TestAChangedTenantOutlastsARestartAndItsOption(t *testing.T) {
	dir := t.TempDir()
	open := func() *engine.Engine {
		return testkit.Must(engine.Open(dir, engine.WithTenants(core.Tenant{Name: "acme", Blocked: true}), engine.WithPolicies(core.Policy{
			Name: "api", Limits: []core.Limit{{Name: "quota", Limit: 1, Calendar: core.Month}}, Plans: map[string]core.Plan{"pro": {"quota": {Limit: 9}}},
		})))
	}
	store := open()
	testkit.NoError(t, upgrade(t.Context(), store))
	testkit.NoError(t, store.Close())

	store = open()
	defer store.Close()
	if d := testkit.Must(store.Check(t.Context(), core.Subject{Policy: "api", Tenant: "acme"}, core.Charge{})); d.Remaining != 8 {
		t.Errorf("got %+v", d)
	}
}

package core_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func validPolicy() core.Policy {
	return core.Policy{
		Name: "api",
		Limits: []core.Limit{
			{Name: "rate", Algorithm: core.TokenBucket, Limit: 1, Period: time.Second, Burst: core.MaxCount},
			{Name: "daily", Limit: 1, Calendar: core.Day, TimeZone: "UTC", Unit: "tokens"},
			{Name: "fleet", Algorithm: core.Concurrency, Limit: 1, Per: core.PerAll},
		},
		Plans: map[string]core.Plan{"pro": {"rate": {Burst: 2}}},
	}
}

func wantField(t *testing.T, err error, field string) {
	t.Helper()
	if invalid, ok := errors.AsType[*core.InvalidError](err); !ok || invalid.Field != field {
		t.Errorf("got %v, want a fault in %s", err, field)
	}
}

func TestPolicyValidate(t *testing.T) {
	if err := validPolicy().Validate(); err != nil {
		t.Fatal(err)
	}
	for _, tc := range []struct {
		field string
		spoil func(p *core.Policy)
	}{
		{"name", func(p *core.Policy) { p.Name = strings.Repeat("a", 65) }},
		{"limits", func(p *core.Policy) { p.Limits = nil }},
		{"limits[0].name", func(p *core.Policy) { p.Limits[0].Name = "a{b" }},
		{"limits[1].name", func(p *core.Policy) { p.Limits[1].Name = "rate" }},
		{"limits[0].algorithm", func(p *core.Policy) { p.Limits[0].Algorithm = "leaky" }},
		{"limits[0].limit", func(p *core.Policy) { p.Limits[0].Limit = core.MaxCount + 1 }},
		{"limits[0].period", func(p *core.Policy) { p.Limits[0].Period = 0 }},
		{"limits[0].per", func(p *core.Policy) { p.Limits[0].Per = "user" }},
		{"limits[0].time_zone", func(p *core.Policy) { p.Limits[0].TimeZone = "UTC" }},
		{"limits[1].burst", func(p *core.Policy) { p.Limits[1].Burst = 1 }},
		{"limits[1].period", func(p *core.Policy) { p.Limits[1].Period = time.Hour }},
		{"limits[1].period", func(p *core.Policy) { p.Limits[1].Calendar = "year" }},
		{"limits[1].period", func(p *core.Policy) { p.Limits[1].Algorithm = core.SlidingWindow }},
		{"limits[1].time_zone", func(p *core.Policy) { p.Limits[1].TimeZone = "Mars/Olympus" }},
		{"limits[1].time_zone", func(p *core.Policy) { p.Limits[1].TimeZone = "Local" }},
		{"limits[2].unit", func(p *core.Policy) { p.Limits[2].Unit = "tokens" }},
		{"plans.pro.rtae", func(p *core.Policy) { p.Plans["pro"]["rtae"] = core.Patch{Limit: 1} }},
		{"plans.pro.rate.limit", func(p *core.Policy) { p.Plans["pro"]["rate"] = core.Patch{} }},
		{"plans.pro.daily.burst", func(p *core.Policy) { p.Plans["pro"]["daily"] = core.Patch{Burst: 1} }},
		{"plans.pro.daily.period", func(p *core.Policy) { p.Plans["pro"]["daily"] = core.Patch{Period: time.Hour} }},
		{"plans.pro.fleet.limit", func(p *core.Policy) { p.Plans["pro"]["fleet"] = core.Patch{Limit: 2} }},
	} {
		p := validPolicy()
		tc.spoil(&p)
		wantField(t, p.Validate(), tc.field)
	}
}

func TestTenantValidateFor(t *testing.T) {
	policies := []core.Policy{validPolicy()}
	valid := func() core.Tenant {
		return core.Tenant{Name: "acme", Plan: "pro", BillingDay: 31, Exempt: true, Overrides: []core.Override{
			{Policy: "api", Name: "daily", Patch: core.Patch{Limit: 2}},
		}}
	}
	if err := valid().ValidateFor(policies); err != nil {
		t.Fatal(err)
	}
	for field, spoil := range map[string]func(*core.Tenant){
		"name":                 func(t *core.Tenant) { t.Name = "\xff" },
		"plan":                 func(t *core.Tenant) { t.Plan = "gold" },
		"exempt":               func(t *core.Tenant) { t.Blocked = true },
		"billing_day":          func(t *core.Tenant) { t.BillingDay = 32 },
		"overrides[0].policy":  func(t *core.Tenant) { t.Overrides[0].Policy = "web" },
		"overrides[0].name":    func(t *core.Tenant) { t.Overrides[0].Name = "hourly" },
		"overrides[0].burst":   func(t *core.Tenant) { t.Overrides[0].Patch.Burst = 1 },
		"overrides[0].expires": func(t *core.Tenant) { t.Overrides[0].Expires = time.Unix(0, 0) },
	} {
		tenant := valid()
		spoil(&tenant)
		wantField(t, tenant.ValidateFor(policies), field)
	}
}

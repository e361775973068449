package conformance

import (
	"errors"
	"reflect"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func catalogTests() map[string]func(*suite) {
	return map[string]func(*suite){
		"catalog/changes apply to the next check": changesApply,
		"catalog/entries read back":               entriesReadBack,
		"catalog/no update is lost":               noUpdateIsLost,
		"catalog/a wrong change changes nothing":  wrongChangesAreRefused,
	}
}

func (s *suite) acmeGets(want core.Outcome, cost int64) {
	s.t.Helper()
	d, err := s.Check(s.ctx, core.Subject{Policy: "daily", Tenant: "acme"}, core.Charge{Cost: cost})
	s.is(err, nil)
	equal(s, "the outcome", d.Outcome, want)
}

func (s *suite) changeAcme(change func(*core.Tenant)) error {
	return s.UpdateTenant(s.ctx, "acme", func(t *core.Tenant) error { change(t); return nil })
}

func changesApply(s *suite) {
	s.acmeGets(core.Allowed, 5)
	s.acmeGets(core.Refused, 1)
	s.is(s.UpdatePolicy(s.ctx, "daily", func(p *core.Policy) error {
		p.Plans = map[string]core.Plan{"pro": {"quota": {Limit: 7}}}
		return nil
	}), nil)
	s.is(s.PutTenant(s.ctx, core.Tenant{Name: "acme", Plan: "pro"}), nil)
	s.acmeGets(core.Allowed, 2)
	s.acmeGets(core.Refused, 1)

	s.is(s.changeAcme(func(t *core.Tenant) {
		t.Overrides = []core.Override{{Policy: "daily", Name: "quota", Patch: core.Patch{Limit: 9}}}
	}), nil)
	s.acmeGets(core.Allowed, 1)
	s.is(s.changeAcme(func(t *core.Tenant) { t.Blocked = true }), nil)
	s.acmeGets(core.Blocked, 1)
	for range 2 {
		s.is(s.DeleteTenant(s.ctx, "acme"), nil)
	}
	s.acmeGets(core.Refused, 1)

	s.is(s.DeletePolicy(s.ctx, "daily"), nil)
	configured, err := s.Policy(s.ctx, "daily")
	s.is(err, nil)
	equal(s, "the number of plans", len(configured.Plans), 0)
	s.is(s.DeletePolicy(s.ctx, "daily"), core.ErrInvalid)
}

func entriesReadBack(s *suite) {
	policy := core.Policy{
		Name: "search", Meter: true, Limits: []core.Limit{{Name: "rate", Algorithm: core.TokenBucket, Limit: 5, Burst: 9, Period: time.Minute}},
		Plans: map[string]core.Plan{"free": {"rate": {Limit: core.NoAllowance}}, "pro": {"rate": {Limit: core.Unlimited}}},
	}
	tenant := core.Tenant{Name: ` "Müller" & co `, Plan: "pro", BillingDay: 15, Overrides: []core.Override{
		{Policy: "search", Name: "rate", Patch: core.Patch{Period: time.Hour}, Expires: time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)},
	}}
	_, err := s.Policy(s.ctx, "search")
	s.is(err, core.ErrUnknownPolicy)
	s.is(s.UpdatePolicy(s.ctx, "search", func(*core.Policy) error { return nil }), core.ErrUnknownPolicy)
	s.is(errors.Join(s.PutPolicy(s.ctx, policy), s.PutTenant(s.ctx, tenant)), nil)
	gotPolicy, policyErr := s.Policy(s.ctx, "search")
	gotTenant, tenantErr := s.Tenant(s.ctx, tenant.Name)
	s.is(errors.Join(policyErr, tenantErr), nil)
	if !reflect.DeepEqual(gotPolicy, policy) || !reflect.DeepEqual(gotTenant, tenant) {
		s.t.Errorf("got %+v and %+v", gotPolicy, gotTenant)
	}
}

func noUpdateIsLost(s *suite) {
	race(s, 8, func() (bool, error) { return true, s.changeAcme(func(t *core.Tenant) { t.BillingDay++ }) })
	tenant, err := s.Tenant(s.ctx, "acme")
	s.is(err, nil)
	equal(s, "the sum of the updates", tenant.BillingDay, 8)
}

func wrongChangesAreRefused(s *suite) {
	for field, change := range map[string]func(*core.Tenant){
		"plan":        func(t *core.Tenant) { t.Plan = "gold" },
		"name":        func(t *core.Tenant) { t.Name = "globex" },
		"billing_day": func(t *core.Tenant) { t.BillingDay = 32 },
	} {
		err := s.changeAcme(func(t *core.Tenant) { t.Blocked = true; change(t) })
		if invalid, ok := errors.AsType[*core.InvalidError](err); !ok || invalid.Field != field {
			s.t.Errorf("a wrong %s got %v", field, err)
		}
	}
	s.is(s.PutTenant(s.ctx, core.Tenant{Name: "acme", Overrides: []core.Override{{Policy: "daily", Name: "other", Patch: core.Patch{Limit: 1}}}}), core.ErrInvalid)
	s.is(s.PutTenant(s.ctx, core.Tenant{Name: "\xff"}), core.ErrInvalid)
	s.is(s.PutPolicy(s.ctx, core.Policy{Name: "daily"}), core.ErrInvalid)
	s.is(s.UpdateTenant(s.ctx, "acme", func(t *core.Tenant) error { t.Blocked = true; return core.ErrHeld }), core.ErrHeld)
	s.acmeGets(core.Allowed, 5)
}

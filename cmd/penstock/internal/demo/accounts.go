package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
)

// The examples in openapi.yaml use these names.
func demoCatalog() catalog.Static {
	return catalog.Static{
		Policies: []core.Policy{{
			Name: "api", Meter: true,
			Limits: []core.Limit{
				{Name: "rate", Algorithm: core.TokenBucket, Limit: 5, Period: time.Second, Burst: 10},
				{Name: "monthly", Limit: 1_000_000, Calendar: core.Month},
				{Name: "parallel", Algorithm: core.Concurrency, Limit: 50},
			},
			Plans: map[string]core.Plan{"pro": {"rate": {Limit: 50, Burst: 100}, "monthly": {Limit: 50_000_000}}},
		}, {
			Name: "prepaid", Meter: true,
			Limits: []core.Limit{{Name: "credit", Algorithm: core.Balance, Unit: "tokens"}},
		}, {
			Name:   "exports",
			Limits: []core.Limit{{Name: "daily", Limit: 10, Period: 24 * time.Hour, Per: core.PerCaller}},
		}},
		Tenants: []core.Tenant{
			{Name: "acme", Plan: "pro"},
			{Name: "globex"},
			{Name: "hooli", Blocked: true},
			{Name: "initech", Plan: "pro", Overrides: []core.Override{
				{Policy: "api", Name: "rate", Patch: core.Patch{Limit: 20, Burst: 40}, Expires: time.Now().Add(24 * time.Hour)},
			}},
		},
	}
}

// openAccounts gives the tenants a past, and returns the secret of one of acme's API keys.
func openAccounts(ctx context.Context, store *penstock.Client) (secret string, err error) {
	keep := func(_ any, failure error) { err = errors.Join(err, failure) }

	keep(store.Credit(ctx, core.Credit{Policy: "prepaid", Name: "credit", Tenant: "acme", Amount: 20_000_000, ID: "invoice-16"}))
	for i, thousands := range []int64{640, 710, 580, 690, 240, 190, 620, 560, 530, 470, 450, 160, 120} {
		keep(nil, store.Adjust(ctx, core.Subject{Policy: "prepaid", Tenant: "acme"}, core.Charge{
			ID: fmt.Sprint("day-", i), Admitted: time.Now().AddDate(0, 0, -1-i).UnixMilli(),
			Cost: 2 * thousands, Units: map[string]int64{"tokens": 1000 * thousands},
		}))
	}
	for range 4 { // the last does not fit in the 1 that is left
		keep(store.Check(ctx, core.Subject{Policy: "exports", Tenant: "initech", Caller: "ida"}, core.Charge{Cost: 3}))
	}
	for range 11 {
		keep(store.Check(ctx, core.Subject{Policy: "exports", Tenant: "initech", Caller: "peter"}, core.Charge{}))
	}
	keep(store.CreateAPIKey(ctx, core.NewAPIKey{Tenant: "acme", Name: "staging", Expires: time.Now().AddDate(0, 1, 0)}))
	key, failure := store.CreateAPIKey(ctx, core.NewAPIKey{Tenant: "acme", Name: "production", Scopes: []string{"chat"}})
	return key.Secret, errors.Join(err, failure)
}

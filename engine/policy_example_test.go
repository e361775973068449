package engine_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
)

func ExampleWithPolicies() {
	store, err := engine.Open("",
		engine.WithPolicies(core.Policy{
			Name:   "api",
			Limits: []core.Limit{{Name: "hourly", Limit: 2, Period: time.Hour}},
			Plans:  map[string]core.Plan{"pro": {"hourly": {Limit: 100}}},
		}),
		engine.WithTenants(core.Tenant{Name: "acme", Plan: "pro"}),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	for _, tenant := range []string{"acme", "globex", "globex", "globex"} {
		decision, err := store.Check(context.Background(), core.Subject{Policy: "api", Tenant: tenant}, core.Charge{})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(tenant, decision.Outcome, decision.Remaining)
	}
	// Output:
	// acme allowed 99
	// globex allowed 1
	// globex allowed 0
	// globex refused 0
}

// An estimate is charged first, and corrected once the real amount is known.
func ExampleEngine_Adjust() {
	store, err := engine.Open("", engine.WithPolicies(core.Policy{
		Name:   "llm",
		Limits: []core.Limit{{Name: "tokens", Limit: 1200, Period: time.Hour, Unit: "tokens"}},
	}))
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	ctx, subject := context.Background(), core.Subject{Policy: "llm", Tenant: "acme"}
	const estimate, actual = 1000, 1350
	if _, err := store.Check(ctx, subject, core.Charge{Units: map[string]int64{"tokens": estimate}}); err != nil {
		log.Fatal(err)
	}
	if err := store.Adjust(ctx, subject, core.Charge{Units: map[string]int64{"tokens": actual - estimate}}); err != nil {
		log.Fatal(err)
	}

	usage, err := store.Usage(ctx, subject)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(usage.Limits[0].Used, "of", usage.Limits[0].Limit)
	// Output: 1350 of 1200
}

package engine_test

import (
	"context"
	"fmt"
	"log"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
)

func Example() {
	store, err := engine.Open("") // give a directory to keep the records
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	ctx := context.Background()
	for range 2 {
		claim, err := store.Begin(ctx, "payment-17", core.Request{Fingerprint: "charge 20 EUR"})
		if err != nil {
			log.Fatal(err)
		}
		switch claim.State {
		case core.Acquired:
			fmt.Println("charging")
			if err := store.Complete(ctx, "payment-17", claim.Token, []byte("receipt 1")); err != nil {
				log.Fatal(err)
			}
		case core.Completed:
			fmt.Printf("already charged: %s\n", claim.Result)
		default:
			fmt.Println("not now:", claim.State)
		}
	}
	// Output:
	// charging
	// already charged: receipt 1
}

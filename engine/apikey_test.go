package engine_test

import (
	"fmt"
	"testing"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// BenchmarkVerifyAPIKey uses ten keys, or all in turn, of a store that has few or many.
func BenchmarkVerifyAPIKey(b *testing.B) {
	for _, stored := range []int{10, 1_000_000} {
		store, secrets := testkit.Must(engine.Open("")), make([]string, stored)
		for i := range secrets {
			secrets[i] = testkit.Must(store.CreateAPIKey(b.Context(), core.NewAPIKey{Tenant: "acme", Name: "n"})).Secret
			testkit.Must(store.VerifyAPIKey(b.Context(), secrets[i]))
		}
		for name, used := range map[string]int{"ten": 10, "all": stored} {
			b.Run(fmt.Sprintf("%s of %d", name, stored), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					testkit.Must(store.VerifyAPIKey(b.Context(), secrets[i%used]))
				}
			})
		}
		testkit.NoError(b, store.Close())
	}
}

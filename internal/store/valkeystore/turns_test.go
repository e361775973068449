package valkeystore_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func TestWaitersOnSeveralNodesAreServedInOrderAndWithinTheLimit(t *testing.T) {
	onBoth(t, func(t *testing.T, v *testkit.Valkey) {
		const waiters, gap = 18, 10 * time.Millisecond
		url := private(v)
		nodes := []member{join(t, url), join(t, url), join(t, url)}
		subject := core.Subject{Policy: "vendor", Tenant: "acme", Limits: []core.Limit{
			{Name: "slots", Algorithm: core.Concurrency, Limit: 1, Period: time.Hour},
			{Name: "rate", Algorithm: core.TokenBucket, Limit: 1, Period: gap, Per: core.PerAll},
		}}
		held := must(nodes[0].Check(t.Context(), subject, core.Charge{}))(t)

		served := make([]int64, waiters)
		var wg sync.WaitGroup
		for i := range served {
			m := nodes[i%len(nodes)]
			wg.Go(func() {
				d, err := m.Check(t.Context(), subject, core.Charge{Wait: time.Minute})
				if served[i] = d.At; err != nil || !d.Allowed() || m.ReleasePermit(t.Context(), subject, d.Permit) != nil {
					t.Errorf("waiter %d: %+v, %v", i, d, err)
				}
			})
			testkit.Eventually(t, "the waiter to be in line", func() bool {
				return must(m.Usage(t.Context(), subject))(t).Limits[0].RetryAfter > time.Duration(i+1)*time.Hour
			})
		}
		testkit.NoError(t, nodes[1].ReleasePermit(t.Context(), subject, held.Permit))
		wg.Wait()
		for i, before := range slices.Concat([]int64{held.At}, served[:waiters-1]) {
			if served[i]-before < gap.Milliseconds() {
				t.Fatalf("waiter %d was served %d ms after the one before it", i, served[i]-before)
			}
		}
	})
}

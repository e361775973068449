package rest_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

func TestGatewayRefusalKeepsTheRecordPastRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGatewayRig(t, gatewayFile)
		payment := core.Request{Fingerprint: "payment", Retention: time.Minute}
		want := map[string]core.ClaimState{
			format.IdempotencyKey("a", "", "k"): core.Completed,
			format.IdempotencyKey("", "", "k"):  core.Completed, // of a service that identifies nobody
			format.IdempotencyKey("b", "", "k"): core.Acquired,
		}
		for key := range want {
			claim, err := g.store.Begin(t.Context(), key, payment)
			if err == nil {
				err = g.store.Complete(t.Context(), key, claim.Token, []byte("paid"))
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		for _, status := range []int{200, 200, 429} {
			g.expect(status, "forward-auth", "POST /orders", "X-Tenant: a", "Idempotency-Key: k")
		}

		time.Sleep(time.Hour)
		for key, state := range want {
			if claim, err := g.store.Begin(t.Context(), key, payment); err != nil || claim.State != state {
				t.Errorf("%s is %s, %v; want %s", key, claim.State, err, state)
			}
		}
	})
}

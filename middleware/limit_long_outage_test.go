package middleware_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/middleware"
)

// A skippingClock lets time pass for a store alone, which spares a test the retries in between.
type skippingClock struct{ skipped atomic.Int64 }

func (c *skippingClock) now() time.Time { return time.Now().Add(time.Duration(c.skipped.Load())) }

func wantBilled(t *testing.T, store *engine.Engine, unit string, want int64) {
	t.Helper()
	rows, _, err := store.Meters(context.Background(), core.MeterQuery{})
	var got int64
	for _, row := range rows {
		if row.Unit == unit {
			got += row.Amount
		}
	}
	if err != nil || got != want {
		t.Errorf("billed %d %s, %v; want %d", got, unit, err, want)
	}
}

func TestACorrectionWhoseReplyIsLostOutlastsALongOutage(t *testing.T) {
	for _, chargeID := range []string{"", "order-1"} {
		synctest.Test(t, func(t *testing.T) {
			var clock skippingClock
			link := &flakyStore{engine: newStore(t, engine.WithClock(clock.now), engine.WithPolicies(core.Policy{Name: "api", Meter: true}))}
			opts := limitOptions{ChargeID: func(*http.Request) string { return chargeID }}
			visit(limited(link, opts, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				middleware.ReportUsage(r.Context(), "tokens", 700)
				link.set(flakyReplyLost)
			})), "X-Tenant", "acme")
			link.set(flakyDown)
			synctest.Wait()
			clock.skipped.Store(int64(23 * time.Hour))
			link.set(flakyHealthy)
			time.Sleep(5 * time.Second)
			wantBilled(t, link.engine, "tokens", 700)
		})
	}
}

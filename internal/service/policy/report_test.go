package policy_test

import (
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

func TestAReportCountsOnceInLongLimits(t *testing.T) {
	monthly := func(name string, per core.Per) core.Limit {
		return core.Limit{Name: name, Limit: 10, Calendar: core.Month, Per: per}
	}
	r := newRig(t, hourly("rate", 10, ""), monthly("tenant", ""), monthly("caller", core.PerCaller), monthly("all", core.PerAll),
		monthly("address", core.PerAddress), core.Limit{Name: "bucket", Algorithm: core.TokenBucket, Limit: 10, Period: 48 * time.Hour})
	ann, report := as("acme", "ann"), core.Charge{Cost: 12, ID: "sum", Admitted: epoch.UnixMilli()}
	r.must(r.Adjust(t.Context(), ann, report))
	r.must(r.Adjust(t.Context(), ann, report))
	r.must(r.Adjust(t.Context(), as("", ""), report))
	r.must(r.Adjust(t.Context(), ann, core.Charge{Cost: -1, At: epoch.UnixMilli(), Admitted: epoch.UnixMilli()})) // a waiver
	ann.Address = "203.0.113.7"
	r.used(ann, 0, 12, 12, 24, 0, 10)
}

func TestAReportGoesToThePeriodOfItsRequests(t *testing.T) {
	r := newRig(t, core.Limit{Name: "daily", Limit: 100, Calendar: core.Day, TimeZone: "Asia/Kathmandu"}, core.Limit{Name: "window", Limit: 100, Period: 24 * time.Hour})
	midnight := epoch.Add(6*time.Hour + 15*time.Minute)
	r.expect(acme, one, core.Allowed, 99)
	r.advance(7 * time.Hour)
	for cost, at := range map[int64]time.Time{2: midnight.Add(-time.Millisecond), 4: midnight, 8: midnight.Add(-25 * time.Hour), 16: time.UnixMilli(1)} {
		r.must(r.Adjust(t.Context(), acme, core.Charge{Cost: cost, Admitted: at.UnixMilli()}))
	}
	if closed := r.used(acme, 4, 7).Limits[0].Closed; len(closed) != 2 || closed[0].Used != 3 || closed[1].Used != 8 {
		t.Errorf("the closed days are %+v", closed)
	}
}

func TestReportsOfMadeUpTenantsDoNotLast(t *testing.T) {
	r := newRig(t, hourly("rate", 10, ""), core.Limit{Name: "daily", Limit: 10, Calendar: core.Day})
	wantStored := func(after time.Duration, want int) {
		t.Helper()
		if r.advance(after); len(r.stored()) != want {
			t.Fatalf("stored are %q, want %d", r.stored(), want)
		}
	}
	today, yesterday := epoch.UnixMilli(), epoch.AddDate(0, 0, -1).UnixMilli()
	for _, c := range []core.Charge{{Cost: 2, Admitted: today, Doubted: true}, {Cost: 1, Admitted: yesterday, ID: "a"}, {Cost: 1, Admitted: today, ID: "b", IDTTL: 24 * time.Hour}} {
		r.must(r.Adjust(t.Context(), as("failed", ""), c))
	}
	r.used(as("failed", ""), 0, 1)
	r.must(r.Adjust(t.Context(), as("refunded", ""), core.Charge{Cost: 1, Admitted: today}))
	r.must(r.Adjust(t.Context(), as("refunded", ""), core.Charge{Cost: -1, Admitted: today}))
	r.must(r.Adjust(t.Context(), as("unverified", ""), core.Charge{Cost: 1, Admitted: today, Unverified: true}))
	wantStored(time.Hour, 1)
	wantStored(12*time.Hour, 0)
}

package calendar_test

import (
	"math/rand/v2"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/calendar"
)

func TestAt(t *testing.T) {
	for _, tc := range []struct {
		name           string
		unit           core.Calendar
		zone           string
		billingDay     int
		at, start, end string
	}{
		{"last instant of a day", core.Day, "UTC", 0, "2026-03-01T23:59:59.999Z", "2026-03-01T00:00:00Z", "2026-03-02T00:00:00Z"},
		{"day of 23 hours", core.Day, "America/New_York", 0, "2024-03-10T12:00:00-04:00", "2024-03-10T00:00:00-05:00", "2024-03-11T00:00:00-04:00"},
		{"day of 25 hours", core.Day, "Europe/Oslo", 0, "2024-10-27T12:00:00+01:00", "2024-10-27T00:00:00+02:00", "2024-10-28T00:00:00+01:00"},
		{"skipped midnight", core.Day, "America/Sao_Paulo", 0, "2018-11-04T12:00:00-02:00", "2018-11-04T01:00:00-02:00", "2018-11-05T00:00:00-02:00"},
		{"repeated midnight", core.Day, "America/Havana", 0, "2023-11-05T00:30:00-05:00", "2023-11-05T00:00:00-04:00", "2023-11-06T00:00:00-05:00"},
		{"set back over midnight", core.Day, "America/St_Johns", 0, "2006-10-28T23:30:00-03:30", "2006-10-29T00:00:00-02:30", "2006-10-30T00:00:00-03:30"},
		{"before a skipped day", core.Day, "Pacific/Apia", 0, "2011-12-29T12:00:00-10:00", "2011-12-29T00:00:00-10:00", "2011-12-31T00:00:00+14:00"},
		{"sunday ends the week", core.Week, "Asia/Kolkata", 0, "2027-01-03T23:00:00+05:30", "2026-12-28T00:00:00+05:30", "2027-01-04T00:00:00+05:30"},
		{"leap february", core.Month, "UTC", 0, "2028-02-29T10:00:00Z", "2028-02-01T00:00:00Z", "2028-03-01T00:00:00Z"},
		{"before the billing day", core.Month, "UTC", 15, "2027-01-14T10:00:00Z", "2026-12-15T00:00:00Z", "2027-01-15T00:00:00Z"},
		{"into a short month", core.Month, "UTC", 31, "2027-02-10T10:00:00Z", "2027-01-31T00:00:00Z", "2027-02-28T00:00:00Z"},
		{"out of a short month", core.Month, "UTC", 31, "2027-02-28T00:00:00Z", "2027-02-28T00:00:00Z", "2027-03-31T00:00:00Z"},
		{"billing day moves only months", core.Day, "UTC", 15, "2027-01-14T10:00:00Z", "2027-01-14T00:00:00Z", "2027-01-15T00:00:00Z"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := calendar.Calendar{Unit: tc.unit, Zone: zone(t, tc.zone), BillingDay: tc.billingDay}
			got := c.At(instant(t, tc.at))
			if want := (calendar.Period{Start: instant(t, tc.start), End: instant(t, tc.end)}); got != want {
				t.Errorf("got %v to %v, want %s to %s",
					time.UnixMilli(got.Start).In(c.Zone), time.UnixMilli(got.End).In(c.Zone), tc.start, tc.end)
			}
		})
	}
}

// Periods must tile time, and each must begin where the local date changes.
func TestPeriodsTileTime(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	zones := []string{
		"America/Santiago", "America/Havana", "America/Sao_Paulo", "Asia/Beirut", "Asia/Tehran",
		"Australia/Lord_Howe", "Pacific/Apia", "Pacific/Kiritimati", "Africa/Cairo", "America/St_Johns",
	}
	var memo calendar.Memo
	for _, name := range zones {
		for _, unit := range []core.Calendar{core.Day, core.Week, core.Month} {
			c := calendar.Calendar{Unit: unit, Zone: zone(t, name), BillingDay: 1 + rng.IntN(31)}
			at := c.At(time.Date(2005+rng.IntN(35), 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()).End
			for range 400 {
				p := c.At(at)
				first, before := time.UnixMilli(p.Start).In(c.Zone), time.UnixMilli(p.Start-1).In(c.Zone)
				if p.Start != at || first.Day() == before.Day() {
					t.Fatalf("%s %s: the period after %v begins at %v", name, unit, time.UnixMilli(at), first)
				}
				for _, inside := range []int64{p.End - 1, p.Start + rng.Int64N(p.End-p.Start)} {
					if c.At(inside) != p || memo.At(c, inside) != p {
						t.Fatalf("%s %s: %v is not in the period from %v", name, unit, time.UnixMilli(inside), first)
					}
				}
				at = p.End
			}
		}
	}
}

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	loc, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return loc
}

func instant(t *testing.T, text string) int64 {
	t.Helper()
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		t.Fatal(err)
	}
	return at.UnixMilli()
}

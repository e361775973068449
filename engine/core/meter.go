package core

import (
	"context"
	"time"
)

// Requests is the unit under which a meter records [Charge.Cost].
const Requests = "requests"

// Meters is what the policies with [Policy.Meter] have recorded.
type Meters interface {
	// Meters returns a page of rows, grouped by tenant and policy and then in the
	// order of day and unit. Next is the After of the next page, or empty.
	Meters(ctx context.Context, q MeterQuery) (rows []MeterRow, next string, err error)
}

// A MeterQuery selects rows. The zero value of a field selects any.
type MeterQuery struct {
	From, To time.Time // in the first and the last day, in UTC
	Tenant   string
	Policy   string
	After    string
	PageSize int // up to 1000; zero means 100
}

// A MeterRow is what a tenant was admitted of one unit in one day.
type MeterRow struct {
	Day    time.Time // midnight in UTC
	Tenant string
	Policy string
	Unit   string
	Amount int64 // never zero; negative if more was given back than charged
}

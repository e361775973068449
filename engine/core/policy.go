package core

import (
	"math"
	"time"
)

// Bounds and defaults of policies.
const (
	MaxLimits        = 32  // in one policy or subject
	MaxPolicies      = 16  // in one check
	MaxNameSize      = 64  // bytes in the name of a policy, limit, plan or unit
	MaxIdentitySize  = 512 // bytes in a tenant, caller or address
	MaxChargeIDSize  = 128
	maxOverrides     = 256 // on one tenant
	DefaultPermitTTL = 30 * time.Second
)

// A Policy is a named set of limits that are charged all or none.
type Policy struct {
	Name   string // written like [Limit.Name]
	Limits []Limit
	Plans  map[string]Plan // by the name that [Tenant.Plan] gives
	DryRun bool            // count and report, but never refuse

	// Meter records what each tenant is admitted, by unit and day, for [Meters].
	// Such a policy needs no limits.
	Meter bool
}

// A Plan changes some limits of a policy, found by their names, for the
// tenants that are on it.
type Plan map[string]Patch

// The values of [Patch.Limit] that are not counts.
const (
	Unlimited   int64 = 1 << 62       // the limit still counts, but never refuses
	NoAllowance int64 = math.MinInt64 // a limit of 0: every check is [NotInPlan]
)

// A Patch changes the figures of a limit. A zero field changes nothing, and
// the usage so far is kept. A limit that is [PerAll] cannot be patched, as it
// belongs to no tenant.
type Patch struct {
	Limit  int64         // a count, Unlimited or NoAllowance
	Burst  int64         // only for a TokenBucket
	Period time.Duration // not for a calendar limit, or one that is PerAddress
}

// A Tenant is what the store knows about one customer. A tenant it does not
// know gets every policy as written.
type Tenant struct {
	Name      string
	Plan      string     // a policy without a plan of this name applies as written
	Overrides []Override // applied after the plan, in order

	Blocked bool // every check is [Blocked]
	Exempt  bool // every check is [Exempt]

	// BillingDay is the day on which a [Month] begins, from 1 to 31; a shorter
	// month uses its last day. Zero means 1.
	BillingDay int
}

// An Override changes one limit for one tenant.
type Override struct {
	Policy  string
	Name    string // of the limit
	Patch   Patch
	Expires time.Time // zero means never
}

// Usage is how much of a policy a subject has spent.
type Usage struct {
	Plan    string
	Blocked bool
	Exempt  bool
	Limits  []LimitUsage // in the policy's order
	Metered []MeterRow   // the tenant's rows of the last month and this one
}

// LimitUsage is how much of one limit is spent. Its Status is that of a check
// for one more unit, before anything is charged.
type LimitUsage struct {
	Status
	Used   int64         // above the limit when in debt
	Closed []PeriodTotal // for a calendar limit: earlier periods with any use, the latest first
}

// A PeriodTotal is what was used in a calendar period that has ended.
type PeriodTotal struct {
	Start, End time.Time
	Used       int64
}

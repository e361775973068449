package core

import (
	"context"
	"time"
)

// A Limiter charges requests against limits, all or none.
type Limiter interface {
	// Check charges every limit of the subject and of [Charge.Also], or none if
	// one refuses. A refusal is a [Decision], not an error. See [Charge.Wait] for waiting.
	Check(ctx context.Context, subject Subject, charge Charge) (Decision, error)

	// Adjust corrects an earlier charge by the signed amounts of delta, whose
	// zero Cost means none. It never refuses: usage may pass the limit, as a
	// debt, and never falls below zero.
	Adjust(ctx context.Context, subject Subject, delta Charge) error

	// RenewPermit restarts the life of a [Decision.Permit], or fails with [ErrNotOwner].
	RenewPermit(ctx context.Context, subject Subject, permit Token) error

	// ReleasePermit frees a [Decision.Permit], or fails with [ErrNotOwner].
	ReleasePermit(ctx context.Context, subject Subject, permit Token) error
}

// Algorithm is the way a limit counts.
type Algorithm string

// The algorithms.
const (
	FixedWindow   Algorithm = "fixed_window"   // a count that starts again each period
	SlidingWindow Algorithm = "sliding_window" // this period's count plus the last one's, fading
	TokenBucket   Algorithm = "token_bucket"   // refills continuously, up to the burst
	Concurrency   Algorithm = "concurrency"    // requests in flight, each holding a permit
	Balance       Algorithm = "balance"        // what each [Credit] has added, less what was charged
)

// Per says who shares the allowance of a limit.
type Per string

// Who shares an allowance.
const (
	PerTenant  Per = "tenant"
	PerCaller  Per = "caller"  // a caller within its tenant
	PerAddress Per = "address" // a client's address, whatever its tenant and caller
	PerAll     Per = "all"
)

// Calendar is a period that follows the calendar of a time zone.
type Calendar string

// The calendar periods.
const (
	Day   Calendar = "day"
	Week  Calendar = "week"  // from Monday
	Month Calendar = "month" // from the tenant's billing day, or the first
)

// A Limit is one allowance.
type Limit struct {
	// Name identifies the limit's counters within its policy, and shows in
	// RateLimit headers: 1 to 64 letters, digits, dots, dashes or underscores.
	Name string

	Algorithm Algorithm // empty means FixedWindow
	Limit     int64     // per period, from 1 to MaxCount; a Balance has neither

	// Period is the window, or the time in which a bucket regains Limit. For
	// Concurrency it is how long a permit lasts unless renewed; zero means 30 s.
	Period time.Duration

	Calendar Calendar // in place of Period, for a FixedWindow
	TimeZone string   // the IANA zone of Calendar; empty means UTC

	Burst int64 // the size of a TokenBucket; zero means Limit
	Per   Per   // empty means PerTenant

	// Unit names what is counted, when that is not requests. The limit is then
	// charged [Charge.Units] of that name in place of [Charge.Cost].
	Unit string

	// Penalty keeps the limit closed for that long from the first check that it
	// refuses. Further refusals do not prolong it, and a reset lifts it.
	Penalty time.Duration

	// NotifyAt lists, with commas, when a tenant's use raises an [Alert]: percentages
	// such as "80%,100%", or for a Balance amounts left, such as "1000,0".
	NotifyAt string

	Durable bool // a charge is on disk before the reply, not within a second
	DryRun  bool // count and report, but never refuse
}

// A Subject says whose allowance is meant.
type Subject struct {
	// Policy names a policy of the store. With Limits, it only names the
	// counters, which every subject with that name and inline limits shares.
	Policy string

	// Limits, if any, are the limits themselves, given inline.
	Limits []Limit

	Tenant  string
	Caller  string
	Address string // for [PerAddress] limits, and in place of an empty Tenant or Caller
}

// A Charge is what one request costs. The zero value is one request.
type Charge struct {
	// Cost is charged to limits without a unit. Zero means 1. A cost that a
	// limit could never admit is [ErrInvalid].
	Cost int64

	// Units is charged to limits with a unit. Where it gives none, such a limit
	// admits the request as long as anything is left.
	Units map[string]int64

	// ID, up to 128 bytes, makes a repeat of an admitted charge count once.
	ID string

	// IDTTL is how long ID is remembered, up to a day. Zero means the longest
	// period of the limits, but at least a minute.
	IDTTL time.Duration

	// DryRun lets a request pass that would be refused, as [WouldRefuse].
	DryRun bool

	// Wait is how long a check may wait for room, within the deadline of its context.
	// Waiters are served in order, and before checks that do not wait. One that cannot
	// be served in time is [Refused] at once, and one that gives up spends nothing.
	Wait time.Duration

	// Pause makes a correction close the subject's limits for that long, up to
	// [MaxPause], to every check and waiter. It never shortens an earlier pause.
	Pause time.Duration

	// Also lists further policies that a check charges in the same step, all or
	// none. Each may be named once, and there may be [MaxPolicies] in all.
	Also []Check

	// Undo, set to the [Decision.At] of a check, makes a correction take that
	// charge back. It refunds only the limits in which the charge still counts,
	// and lifts a penalty that the charge helped to bring about.
	Undo int64

	// At, set to the [Decision.At] of a check, makes a correction go to that day of
	// the policy's meter. The default is Undo, or else today.
	At int64

	// MeterOnly makes a correction change the policy's meter, and no limit.
	MeterOnly bool

	// Admitted makes a correction the report of requests that passed without a check,
	// at that time in Unix milliseconds. It goes only to the meter, the balances and
	// the limits of a day or longer that are not counted by address, and not at all if
	// a check with its ID was admitted. With At, it changes no limit but the balances.
	Admitted int64

	// Unverified says that nothing vouches for the tenant and caller. Such a check
	// keeps no totals until its subject comes back. Such a correction, which is for
	// a request that was answered 401, goes only to their quotas: the limits that
	// follow the calendar or are longer than a day. With Undo, its ID is the check's,
	// and it does nothing if that check was a repeat.
	Unverified bool

	// Doubted makes a correction change no count. It says that its amounts were
	// charged for a request that failed, perhaps before authentication. A quota that
	// holds nothing else, of a tenant outside the catalog, ends after an idle hour.
	// Its ID and At are the check's.
	Doubted bool

	// Verified says that an API key vouches for the tenant and caller. A store that
	// is short of room then keeps their counters as it does those of its catalog.
	Verified bool
}

// MaxPause is the longest [Charge.Pause].
const MaxPause = 24 * time.Hour

// A Check is one further policy in [Charge.Also]. A Subject without a tenant,
// caller and address takes those of the first policy.
type Check struct {
	Subject Subject
	Charge  Charge
}

// Outcome says why a request was allowed or not.
type Outcome string

// The outcomes of a check.
const (
	Allowed     Outcome = "allowed"
	Exempt      Outcome = "exempt"        // allowed: the tenant is not counted
	WouldRefuse Outcome = "would_refuse"  // allowed only because of a dry run
	Refused     Outcome = "refused"       // a limit is used up; nothing was charged
	Blocked     Outcome = "blocked"       // the tenant is shut out; waiting will not help
	NotInPlan   Outcome = "not_in_plan"   // the tenant's plan or an override gives a limit [NoAllowance]
	OutOfCredit Outcome = "out_of_credit" // a [Balance] is too low; only a credit will help
)

// A Decision is the answer to a check. Its own figures are those of the
// tightest limit.
type Decision struct {
	Outcome    Outcome
	Remaining  int64         // after this charge; never negative
	RetryAfter time.Duration // when Refused: the least wait after which the same charge passes
	Reset      time.Duration // until the allowance is whole again
	Limits     []Status      // each limit, in the policy's order
	At         int64         // when it was made, in milliseconds on the store's own clock; for [Charge.Undo]

	// Permit is set when the request holds a slot in Concurrency limits. It
	// expires after PermitTTL unless renewed, and should be released.
	Permit    Token
	PermitTTL time.Duration

	DryRun   bool // the policy, or the whole store, is in a dry run
	Tailored bool // a plan, an override or a billing day makes Limits differ from the policy's
	Metered  bool // the policy has a meter

	// Parts has the decision of each policy, in order, if the charge had Also.
	// Limits then lists the limits of them all, and Permit, PermitTTL, DryRun and
	// Tailored are set only in the parts. A part that had room for a request which
	// another stopped is Refused, with no limit exceeded.
	Parts []Decision
}

// Allowed reports whether the request may go on.
func (d Decision) Allowed() bool {
	return d.Outcome == Allowed || d.Outcome == Exempt || d.Outcome == WouldRefuse
}

// A Status is the state of one limit after a check.
type Status struct {
	Name       string
	Algorithm  Algorithm
	Limit      int64         // with the tenant's plan and overrides applied, so perhaps 0 or [Unlimited]; for a Balance, the sum of its credits
	Period     time.Duration // for a calendar limit, the length of the current period
	Burst      int64         // the size of a TokenBucket
	Unit       string
	Per        Per
	DryRun     bool // this limit never refuses
	Remaining  int64
	RetryAfter time.Duration
	Reset      time.Duration
	Exceeded   bool // this limit had no room for the charge

	Penalty     time.Duration // see [Limit.Penalty]
	PenaltyLeft time.Duration // how long a penalty still keeps the limit closed
}

// Package limit holds the rules of rate, quota and concurrency limits as pure
// functions of a counter, a rule and the time. Times are Unix milliseconds.
//
// A check of one counter is [Counter.Advance], then [Counter.Wait], then
// [Counter.Add] if no wait is needed. [Decide] checks whole policies, for the
// store and in an outage alike. All arithmetic is in integers and exact.
package limit

import (
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// Algorithm is the way a counter counts. The numbers are part of the stored form.
type Algorithm uint8

// The algorithms.
const (
	Fixed      Algorithm = 1
	Sliding    Algorithm = 2
	Bucket     Algorithm = 3
	Calendar   Algorithm = 4 // a fixed window whose bounds are on the wall clock
	Concurrent Algorithm = 5
	Prepaid    Algorithm = 8
)

const (
	// MaxUsed is where debt stops growing, so that sums cannot overflow.
	MaxUsed = 1 << 60

	// Forever stands for every wait that is longer.
	Forever = int64(2 * core.MaxDuration / time.Millisecond)
)

// A Rule is one allowance.
type Rule struct {
	Algorithm Algorithm
	Capacity  int64 // the most that may be in use at once
	Refill    int64 // what a Bucket regains in each Period
	Period    int64 // for Concurrent, the life of a permit
	Start     int64 // of the current Calendar period, on the wall clock
	Penalty   int64 // how long a refusal closes the limit
}

// Time is one instant on two clocks.
type Time struct {
	Now  int64 // steady
	Wall int64 // may jump either way
}

// A Counter is the state of one limit. The zero value has seen no use.
type Counter struct {
	Algorithm Algorithm
	Start     int64 // of the window; for a Bucket, when it was last refilled
	Period    int64
	Used      int64
	Closed    int64 // when a penalty ends; zero without one

	Previous int64    // Sliding: the use of the window before
	Fraction int64    // Bucket: how much of the next token is back, in parts of Period
	Deadline int64    // Calendar: on the steady clock, when the window ends at the latest
	Credited int64    // Prepaid: the sum of its credits
	Permits  []Permit // Concurrent: the first to expire comes first
}

// Advance brings the counter to time t under rule r, which the other methods
// take for granted. Use so far is kept if the rule has changed. Advance reports
// whether it had to recast the counter to fit; waits hold only if that is stored.
func (c *Counter) Advance(r Rule, t Time) (recast bool) {
	if c.Algorithm != r.Algorithm {
		used := c.carry(r, t)
		c.open(r, t)
		c.Used = used
		return used > 0
	}
	switch c.Algorithm {
	case Concurrent:
		c.dropLapsed(t.Now)
		return false
	case Calendar:
		return c.advanceCalendar(r, t)
	}

	recast = c.Period != r.Period || c.Start > t.Now
	if recast {
		c.Fraction, _ = mulDiv(c.Fraction, r.Period, 0, c.Period)
		c.Start, c.Period = min(c.Start, t.Now), r.Period
	}
	switch elapsed := t.Now - c.Start; {
	case c.Algorithm == Bucket:
		c.refill(r, t.Now)
	case elapsed < c.Period:
	case c.Algorithm == Sliding && elapsed < 2*c.Period:
		c.Start, c.Previous, c.Used = c.Start+c.Period, c.Used, 0
	default:
		c.open(r, t)
	}
	return recast
}

// open starts the counter afresh.
func (c *Counter) open(r Rule, t Time) {
	*c = Counter{Algorithm: r.Algorithm, Start: t.Now, Period: r.Period, Closed: c.Closed, Permits: c.Permits[:0]}
	if r.Algorithm == Calendar {
		c.follow(r, t)
	}
}

// carry returns the use that goes over to a rule with another algorithm.
// Requests in flight and requests made are not the same thing.
func (c *Counter) carry(r Rule, t Time) int64 {
	if c.Algorithm == 0 || c.Algorithm == Concurrent || r.Algorithm == Concurrent {
		return 0
	}
	// The old rate of a bucket is not stored, so the new allowance stands in.
	c.Advance(Rule{Algorithm: c.Algorithm, Refill: r.Capacity, Period: c.Period, Start: c.Start}, t)
	return min(c.InUse(t), MaxUsed)
}

// InUse returns how much of the allowance is taken. Debt takes it past the capacity.
func (c *Counter) InUse(t Time) int64 {
	switch c.Algorithm {
	case Sliding:
		return c.Used + c.faded(t.Now)
	case Concurrent:
		return int64(len(c.Permits))
	}
	return c.Used
}

// Remaining returns how much of the allowance is left.
func (c *Counter) Remaining(r Rule, t Time) int64 { return max(r.Capacity-c.InUse(t), 0) }

// Wait returns the least time after which cost fits, or zero if it fits now.
// The cost may not exceed the capacity.
func (c *Counter) Wait(r Rule, t Time, cost int64) int64 {
	target := r.Capacity - cost
	if c.InUse(t) <= target || c.Algorithm == Prepaid { // which no wait helps
		return 0
	}
	switch c.Algorithm {
	case Sliding:
		return c.fadesTo(target) - t.Now
	case Bucket:
		return c.refillsTo(r, target)
	case Calendar:
		return min(c.Start+c.Period-t.Wall, c.Deadline-t.Now)
	case Concurrent:
		return c.Permits[int64(len(c.Permits))-target-1].Until - t.Now
	}
	return c.Start + c.Period - t.Now
}

// Reset returns the time until the allowance is whole again.
func (c *Counter) Reset(r Rule, t Time) int64 { return c.Wait(r, t, r.Capacity) }

// Add charges n, whether or not it fits. A negative n gives back no more than is in use.
func (c *Counter) Add(n int64) {
	c.Used = min(c.Used+n, MaxUsed)
	if c.Used <= 0 {
		c.Previous = max(c.Previous+c.Used, 0)
		c.Used, c.Fraction = 0, 0
	}
}

// Expires returns the time from which the counter is as good as a new one.
func (c *Counter) Expires(r Rule, t Time) int64 {
	switch c.Algorithm {
	case 0:
		return t.Now
	case Fixed:
		return c.Start + c.Period
	case Sliding:
		return c.Start + 2*c.Period
	case Calendar:
		return c.Deadline
	}
	return t.Now + c.Reset(r, t)
}

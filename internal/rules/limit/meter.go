package limit

import (
	"cmp"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// A Meter is one limit and its counter, during one operation.
type Meter struct {
	*core.Limit // as written; Rule has the tenant's figures
	Rule        Rule
	Counter     Counter
	Expires     int64 // when the stored counter goes; zero if never
	Dirty       bool  // the counter has to be stored

	exceeded bool
	wait     int64
}

// RuleOf returns the rule of a limit with these figures. A calendar limit still
// needs the bounds of its period.
func RuleOf(algorithm core.Algorithm, terms core.Patch) Rule {
	r := Rule{Algorithm: Fixed, Capacity: terms.Limit, Refill: terms.Limit, Period: timing.Millis(terms.Period)}
	switch algorithm {
	case core.SlidingWindow:
		r.Algorithm = Sliding
	case core.TokenBucket:
		r.Algorithm, r.Capacity = Bucket, cmp.Or(terms.Burst, terms.Limit)
	case core.Concurrency:
		r.Algorithm, r.Period = Concurrent, cmp.Or(r.Period, core.DefaultPermitTTL.Milliseconds())
	}
	return r
}

// TermsOf returns the figures of a limit as it is written.
func TermsOf(l *core.Limit) core.Patch {
	return core.Patch{Limit: l.Limit, Burst: l.Burst, Period: l.Period}
}

// Begin starts an operation, by bringing the counter up to t.
func (m *Meter) Begin(t Time) {
	m.Dirty, m.exceeded, m.wait = m.Counter.Advance(m.Rule, t), false, 0
}

// Ask notes whether need, which is within the capacity, fits now.
func (m *Meter) Ask(t Time, need int64) {
	m.wait = m.Counter.Wait(m.Rule, t, need)
	m.exceeded = m.wait > 0
}

// Hold gives a permit to token, or a new life to the one that it has.
func (m *Meter) Hold(t Time, token core.Token) {
	m.Counter.Release(token)
	m.Counter.Hold(m.Rule, t, token)
	m.Dirty = true
}

func (m *Meter) concurrent() bool { return m.Rule.Algorithm == Concurrent }

func (m *Meter) add(n int64) {
	if n != 0 {
		m.Counter.Add(n)
		m.Dirty = true
	}
}

// Status returns the state of the limit.
func (m *Meter) Status(t Time) core.Status {
	s := core.Status{
		Name:       m.Name,
		Algorithm:  cmp.Or(m.Algorithm, core.FixedWindow),
		Limit:      m.Rule.Refill,
		Period:     duration(m.Rule.Period),
		Unit:       m.Unit,
		Per:        cmp.Or(m.Per, core.PerTenant),
		DryRun:     m.DryRun,
		Remaining:  m.Counter.Remaining(m.Rule, t),
		RetryAfter: UntilExpiry(m.wait, m.Expires, t),
		Reset:      UntilExpiry(m.Counter.Reset(m.Rule, t), m.Expires, t),
		Exceeded:   m.exceeded,
	}
	if m.Rule.Algorithm == Bucket {
		s.Burst = m.Rule.Capacity
	}
	return s
}

// UntilExpiry cuts a wait short at the end of its counter. That comes first when
// the counter was given its life under a more generous rule, or by EXPIRE.
func UntilExpiry(wait, expires int64, t Time) time.Duration {
	if expires != 0 {
		wait = min(wait, expires-t.Now)
	}
	return duration(wait)
}

func duration(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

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
	Line        Line
	Expires     int64 // when the stored counter goes; zero if never
	Dirty       bool  // the counter has to be stored

	ticket   core.Token // of the check, if it has been waiting
	need     int64      // zero if the check has not asked
	exceeded bool
	wait     int64
	turn     int64 // the wait behind a line, which the counter's expiry does not end
}

// RuleOf returns the rule of a limit with these figures in place of its own. A
// calendar limit still needs the bounds of its period.
func RuleOf(l *core.Limit, terms core.Patch) Rule {
	r := Rule{Algorithm: Fixed, Capacity: terms.Limit, Refill: terms.Limit, Period: timing.Millis(terms.Period), Penalty: timing.Millis(l.Penalty)}
	switch l.Algorithm {
	case core.SlidingWindow:
		r.Algorithm = Sliding
	case core.TokenBucket:
		r.Algorithm, r.Capacity = Bucket, cmp.Or(terms.Burst, terms.Limit)
	case core.Balance:
		return Rule{Algorithm: Prepaid}
	case core.Concurrency:
		r.Algorithm, r.Period = Concurrent, cmp.Or(r.Period, core.DefaultPermitTTL.Milliseconds())
	}
	switch terms.Limit {
	case core.Unlimited:
		r.Capacity, r.Penalty = core.Unlimited, 0 // which is more than [MaxUsed]
	case core.NoAllowance, 0: // a status has the 0
		r.Capacity, r.Refill, r.Penalty = 0, max(l.Limit, 1), 0
	}
	return r
}

// TermsOf returns the figures of a limit as it is written.
func TermsOf(l *core.Limit) core.Patch {
	return core.Patch{Limit: l.Limit, Burst: l.Burst, Period: l.Period}
}

// Begin starts an operation, by bringing the counter up to t.
func (m *Meter) Begin(t Time) {
	if m.ticket, m.need, m.turn = 0, 0, 0; !m.Line.Empty() {
		m.Line.advance(t.Now)
	}
	if m.Prepaid() {
		m.beginPrepaid()
		return
	}
	m.Dirty, m.exceeded, m.wait = m.Counter.Advance(m.Rule, t), false, 0
	m.Dirty = (m.Counter.trimPenalty(m.Rule, t) || m.Dirty) && !m.aloof()
}

// Ask notes whether need fits now. No wait helps one that is above the capacity.
func (m *Meter) Ask(t Time, need int64) {
	if m.need = need; m.Prepaid() {
		m.exceeded = need > m.Counter.Balance()
	} else if m.exceeded = need > m.Rule.Capacity; !m.exceeded {
		m.wait = max(m.Counter.Wait(m.Rule, t, need), m.Counter.penaltyLeft(t))
		if m.lined() {
			m.wait = untilTurn(t, m.forecast(t))
			m.turn = m.wait
		}
		m.exceeded = m.wait > 0
	}
}

// aloof reports whether the tenant is free of a counter that it shares with
// others, and so must leave it as it is.
func (m *Meter) aloof() bool {
	return m.Per == core.PerAddress && (m.Rule.Capacity == core.Unlimited || m.Rule.Capacity == 0)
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
func (m *Meter) Status(t Time) (s core.Status) {
	m.report(&s, t)
	return s
}

// report is Status without the copy, which shows in the cost of a check.
func (m *Meter) report(s *core.Status, t Time) {
	s.Name, s.Unit, s.DryRun = m.Name, m.Unit, m.DryRun
	s.Algorithm, s.Per = cmp.Or(m.Algorithm, core.FixedWindow), cmp.Or(m.Per, core.PerTenant)
	s.Limit, s.Period, s.Penalty = m.Rule.Refill, duration(m.Rule.Period), duration(m.Rule.Penalty)
	s.Remaining, s.Exceeded = m.Counter.Remaining(m.Rule, t), m.exceeded
	s.RetryAfter, s.Reset = UntilExpiry(m.wait, m.Expires, t), UntilExpiry(m.Counter.Reset(m.Rule, t), m.Expires, t)
	if m.lined() {
		s.Remaining, s.RetryAfter, s.Reset = m.Line.unclaimed(s.Remaining), duration(m.turn), max(s.Reset, duration(m.turn))
	}
	if m.Rule.Algorithm == Bucket {
		s.Burst = m.Rule.Capacity
	}
	if m.Rule.Capacity == 0 {
		s.Limit, s.Reset = 0, 0
	} else if left := m.Counter.penaltyLeft(t); left > 0 {
		s.Remaining, s.PenaltyLeft = 0, UntilExpiry(left, m.Expires, t)
		s.Reset = max(s.Reset, s.PenaltyLeft)
	}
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

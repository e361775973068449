package gate

import (
	"cmp"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/calendar"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// Check decides a request without the store, and charges it. It takes no permit,
// and ignores the charge's ID. A subject whose limits are not known passes.
func (m *Memory) Check(s *core.Subject, charge core.Charge) (core.Decision, error) {
	return m.tally(s, nil).check(charge, count)
}

// Peek is Check, but charges nothing.
func (m *Memory) Peek(s *core.Subject, charge core.Charge) (core.Decision, error) {
	return m.tally(s, nil).check(charge, peek)
}

// Adjust corrects the subject's counters in this process.
func (m *Memory) Adjust(s *core.Subject, delta core.Charge) { m.tally(s, nil).adjust(delta) }

// A tally is the counters of one subject in this process.
type tally struct {
	memory  *Memory
	subject *core.Subject
	limits  []core.Limit
	family  family
	dryRun  bool
}

// tally finds the subject's limits, from the best source that has them.
func (m *Memory) tally(s *core.Subject, assumed []core.Limit) *tally {
	t := &tally{memory: m, subject: s, limits: assumed, family: familyOf(s)}
	key := m.policyKey(s, t.family)
	if policy := m.terms.get(key); policy != nil {
		t.dryRun = policy.dryRun
		if len(policy.limits) > 0 && (!policy.tailored || len(assumed) == 0) {
			t.limits = policy.limits
		}
	}
	if t.family == inlineFamily {
		t.limits = s.Limits
	} else if own := m.terms.get(mix(key, m.hash(s.Tenant))); own != nil {
		t.limits = own.limits
	}
	return t
}

// An effect is what a check that passes leaves behind.
type effect uint8

const (
	peek  effect = iota // nothing
	count               // the charge
	admit               // the charge and a permit
)

func (t *tally) check(charge core.Charge, leaves effect) (d core.Decision, err error) {
	err = t.memory.decide([]localCheck{{t, &charge, &d}}, leaves)
	return d, err
}

// A localCheck is the charge on one tally, and where its decision goes.
type localCheck struct {
	*tally
	charge   *core.Charge
	decision *core.Decision
}

// decide charges all the tallies or none.
func (m *Memory) decide(checks []localCheck, leaves effect) error {
	m.mu.Lock()
	defer m.mu.Unlock()

	now, questions := m.time(), make([]*limit.Question, len(checks))
	for i, c := range checks {
		if err := limit.ValidateAmounts(c.charge, false); err != nil {
			return err
		}
		standing := m.standings.get(m.hash(c.subject.Tenant))
		questions[i] = &limit.Question{
			Meters: c.load(now), Charge: c.charge, Time: now, Decision: c.decision,
			DryRun: c.dryRun, Blocked: standing == core.Blocked, Exempt: standing == core.Exempt,
		}
	}
	// Counting down keeps these permits apart from those of the store.
	if err := limit.Decide(questions, func() core.Token { m.permit--; return m.permit }); err != nil {
		return err
	}
	for i, q := range questions {
		if q.Charged && leaves != admit {
			q.Decision.Permit, q.Decision.PermitTTL = 0, 0
			for _, meter := range q.Meters {
				meter.Dirty = meter.Dirty && leaves == count && meter.Algorithm != core.Concurrency
			}
		}
		checks[i].keep(q.Meters, now)
	}
	return nil
}

func (t *tally) adjust(delta core.Charge) {
	t.update(func(meters []*limit.Meter, now limit.Time) { limit.Adjust(meters, &delta, now) })
}

// hold counts a permit of the store, so that an outage finds it in flight.
func (t *tally) hold(permit core.Token) {
	t.update(func(meters []*limit.Meter, now limit.Time) {
		for _, m := range meters {
			if m.Algorithm == core.Concurrency {
				m.Hold(now, permit)
			}
		}
	})
}

// move releases a permit, or renews it.
func (t *tally) move(permit core.Token, renew bool) {
	t.update(func(meters []*limit.Meter, now limit.Time) {
		for _, m := range meters {
			if m.Dirty = m.Counter.Release(permit); m.Dirty && renew {
				m.Hold(now, permit)
			}
		}
	})
}

// update runs change on the counters, and keeps those that it leaves dirty.
func (t *tally) update(change func([]*limit.Meter, limit.Time)) {
	m := t.memory
	m.mu.Lock()
	defer m.mu.Unlock()

	now := m.time()
	meters := t.load(now)
	change(meters, now)
	t.keep(meters, now)
}

func (m *Memory) time() limit.Time { return limit.Time{Now: m.now(), Wall: time.Now().UnixMilli()} }

func (t *tally) load(now limit.Time) []*limit.Meter {
	meters := make([]*limit.Meter, len(t.limits))
	for i := range t.limits {
		l := &t.limits[i]
		kept := t.memory.counters.get(t.keyOf(l))
		kept.Permits = slices.Clone(kept.Permits)
		meters[i] = &limit.Meter{Limit: l, Rule: t.memory.ruleOf(l, now), Counter: kept.Counter}
		meters[i].Begin(now)
	}
	return meters
}

func (t *tally) keep(meters []*limit.Meter, now limit.Time) {
	for _, m := range meters {
		if m.Dirty {
			t.memory.counters.update(t.keyOf(m.Limit), now.Now, func(c *counter) { *c = counter{Counter: m.Counter, rule: m.Rule} })
		}
	}
}

func (t *tally) keyOf(l *core.Limit) uint64 {
	return t.memory.counterKey(t.memory.policyKey(t.subject, t.family), t.subject, l.Name, l.Per)
}

func (m *Memory) ruleOf(l *core.Limit, t limit.Time) limit.Rule {
	rule := limit.RuleOf(l, limit.TermsOf(l))
	if l.Calendar != "" {
		period := calendar.Calendar{Unit: l.Calendar, Zone: m.zone(l.TimeZone)}.At(t.Wall)
		rule.Algorithm, rule.Start, rule.Period = limit.Calendar, period.Start, period.End-period.Start
	}
	return rule
}

func (m *Memory) zone(name string) *time.Location {
	if m.zones[name] == nil {
		zone, _ := time.LoadLocation(name) // the limit was validated
		m.zones[name] = cmp.Or(zone, time.UTC)
	}
	return m.zones[name]
}

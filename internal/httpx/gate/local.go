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

// An effect is what a check leaves behind.
type effect uint8

const (
	peek  effect = iota // nothing
	count               // the charge
	admit               // the charge and a permit
)

func (t *tally) check(charge core.Charge, leaves effect) (d core.Decision, err error) {
	if err := limit.ValidateAmounts(&charge, false); err != nil {
		return d, err
	}
	m := t.memory
	standing := m.standings.get(m.hash(t.subject.Tenant))
	t.update(func(meters []*limit.Meter, now limit.Time) {
		q := limit.Question{Charge: &charge, Time: now, DryRun: t.dryRun, Blocked: standing == core.Blocked, Exempt: standing == core.Exempt}
		// Counting down keeps these permits apart from those of the store.
		_, err = limit.Decide(&d, meters, &q, func() core.Token { m.permit--; return m.permit })
		for _, meter := range meters {
			meter.Dirty = meter.Dirty && (leaves == admit || leaves == count && meter.Algorithm != core.Concurrency)
		}
	})
	if leaves != admit {
		d.Permit, d.PermitTTL = 0, 0
	}
	return d, err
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

	now, policy := limit.Time{Now: m.now(), Wall: time.Now().UnixMilli()}, m.policyKey(t.subject, t.family)
	meters, keys := make([]*limit.Meter, len(t.limits)), make([]uint64, len(t.limits))
	for i := range t.limits {
		l := &t.limits[i]
		keys[i] = m.counterKey(policy, t.subject, l.Name, l.Per)
		kept := m.counters.get(keys[i])
		kept.Permits = slices.Clone(kept.Permits)
		meters[i] = &limit.Meter{Limit: l, Rule: m.ruleOf(l, now), Counter: kept.Counter}
		meters[i].Begin(now)
	}
	change(meters, now)
	for i, meter := range meters {
		if meter.Dirty {
			m.counters.update(keys[i], now.Now, func(c *counter) { *c = counter{Counter: meter.Counter, rule: meter.Rule} })
		}
	}
}

func (m *Memory) ruleOf(l *core.Limit, t limit.Time) limit.Rule {
	rule := limit.RuleOf(l.Algorithm, limit.TermsOf(l))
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

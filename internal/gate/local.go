package gate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/calendar"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/timing"
)

const (
	maxLocalCounters = 100_000
	sweepEvery       = 1000 // milliseconds
	permitLife       = 30 * time.Second
)

// local is the [core.Limiter] that stands in for the store in an outage. It
// takes only inline limits and ignores charge IDs.
type local struct {
	began    time.Time
	capacity int // in counters

	mu       sync.Mutex // guards all below
	counters map[counterKey]counter
	zones    map[string]*time.Location
	permit   core.Token // the latest
	sweptAt  int64
}

type counterKey struct{ limit, tenant, caller, address string }

type counter struct {
	limit.Counter
	expires int64
}

// A slot is one limit of a call, with its counter brought up to date.
type slot struct {
	limit.Counter
	core.Limit
	key     counterKey
	rule    limit.Rule
	wait    int64 // until the charge fits
	changed bool  // the counter has to be kept
}

func newLocal() *local {
	return &local{began: time.Now(), capacity: maxLocalCounters, counters: map[counterKey]counter{}, zones: map[string]*time.Location{}}
}

// update runs change on the subject's counters, and keeps them unless it fails.
func (l *local) update(subject core.Subject, change func([]slot, limit.Time) error) error {
	l.mu.Lock()
	defer l.mu.Unlock()

	now := time.Now()
	t := limit.Time{Now: l.began.UnixMilli() + now.Sub(l.began).Milliseconds(), Wall: now.UnixMilli()}
	if t.Now-l.sweptAt >= sweepEvery {
		l.sweptAt = t.Now
		maps.DeleteFunc(l.counters, func(_ counterKey, c counter) bool { return c.expires <= t.Now })
	}

	slots := make([]slot, len(subject.Limits))
	for i, each := range subject.Limits {
		s := slot{Limit: each, key: keyOf(subject, each), rule: l.ruleOf(each, t)}
		stored, ok := l.counters[s.key]
		if !ok && len(l.counters) >= l.capacity {
			return fmt.Errorf("local counters: %w", core.ErrFull) // evicting would refill someone's allowance
		}
		s.Counter = stored.Counter
		s.Permits = append([]limit.Permit(nil), s.Permits...)
		s.changed = s.Advance(s.rule, t)
		slots[i] = s
	}
	if err := change(slots, t); err != nil {
		return err
	}
	for _, s := range slots {
		if s.changed {
			l.counters[s.key] = counter{s.Counter, s.Expires(s.rule, t)}
		}
	}
	return nil
}

func keyOf(subject core.Subject, l core.Limit) counterKey {
	key := counterKey{limit: l.Name}
	if l.Per == core.PerAll {
		return key
	}
	key.tenant = subject.Tenant
	if l.Per == core.PerCaller {
		key.caller = subject.Caller
	}
	if l.Per == core.PerCaller && key.caller == "" || l.Per != core.PerCaller && key.tenant == "" {
		key.address = subject.Address
	}
	return key
}

func (l *local) ruleOf(each core.Limit, t limit.Time) limit.Rule {
	rule := limit.Rule{Algorithm: limit.Fixed, Capacity: each.Limit}
	switch {
	case each.Calendar != "":
		period := calendar.Calendar{Unit: each.Calendar, Zone: l.zone(each.TimeZone)}.At(t.Wall)
		rule.Algorithm, rule.Start, rule.Period = limit.Calendar, period.Start, period.End-period.Start
		return rule
	case each.Algorithm == core.SlidingWindow:
		rule.Algorithm = limit.Sliding
	case each.Algorithm == core.TokenBucket:
		rule.Algorithm, rule.Capacity, rule.Refill = limit.Bucket, cmp.Or(each.Burst, each.Limit), each.Limit
	case each.Algorithm == core.Concurrency:
		rule.Algorithm = limit.Concurrent
	}
	rule.Period = timing.Millis(cmp.Or(each.Period, permitLife))
	return rule
}

func (l *local) zone(name string) *time.Location {
	if l.zones[name] == nil {
		zone, _ := time.LoadLocation(name) // the limit was validated
		l.zones[name] = cmp.Or(zone, time.UTC)
	}
	return l.zones[name]
}

func (l *local) Check(_ context.Context, subject core.Subject, charge core.Charge) (core.Decision, error) {
	charge.Cost = cmp.Or(charge.Cost, 1)
	d := core.Decision{Outcome: core.Allowed, Remaining: core.MaxCount}
	err := l.update(subject, func(slots []slot, t limit.Time) error {
		refused := false
		for i := range slots {
			s := &slots[i]
			amount := s.amount(charge)
			if amount < 0 || amount > s.rule.Capacity {
				return &core.InvalidError{Field: "cost", Reason: "is negative or more than limit " + s.Name + " could ever admit"}
			}
			if s.wait = s.Wait(s.rule, t, max(amount, 1)); s.wait > 0 {
				d.Outcome = core.WouldRefuse
				refused = refused || !s.DryRun
			}
		}
		if !refused {
			l.charge(&d, slots, charge, t)
		} else if !charge.DryRun {
			d.Outcome = core.Refused
		}
		for i := range slots {
			slots[i].describe(&d, t)
		}
		return nil
	})
	return d, err
}

func (s *slot) amount(charge core.Charge) int64 {
	switch {
	case s.rule.Algorithm == limit.Concurrent:
		return 1
	case s.Unit != "":
		return charge.Units[s.Unit]
	}
	return charge.Cost
}

func (s *slot) add(n int64) {
	s.Add(n)
	s.changed = s.changed || n != 0
}

func (l *local) charge(d *core.Decision, slots []slot, charge core.Charge, t limit.Time) {
	l.permit++
	for i := range slots {
		switch s := &slots[i]; {
		case s.wait > 0: // a dry-run limit without room
		case s.rule.Algorithm == limit.Concurrent:
			s.Hold(s.rule, t, l.permit)
			s.changed = true
			life := milliseconds(s.rule.Period)
			d.Permit, d.PermitTTL = l.permit, min(cmp.Or(d.PermitTTL, life), life)
		default:
			s.add(s.amount(charge))
		}
	}
}

// describe adds the slot's status to d.
func (s *slot) describe(d *core.Decision, t limit.Time) {
	if s.DryRun && d.Outcome == core.Refused {
		s.wait = 0
	}
	status := core.Status{
		Name: s.Name, Algorithm: cmp.Or(s.Limit.Algorithm, core.FixedWindow), Limit: s.Limit.Limit,
		Period: milliseconds(s.rule.Period), Unit: s.Unit, Remaining: s.Remaining(s.rule, t),
		RetryAfter: milliseconds(s.wait), Reset: milliseconds(s.Reset(s.rule, t)), Exceeded: s.wait > 0,
	}
	d.Limits = append(d.Limits, status)
	if status.Remaining <= d.Remaining {
		d.Remaining, d.Reset = status.Remaining, status.Reset
	}
	if d.Outcome == core.Refused {
		d.RetryAfter = max(d.RetryAfter, status.RetryAfter)
	}
}

func milliseconds(n int64) time.Duration {
	return time.Duration(min(n, limit.Forever)) * time.Millisecond
}

func (l *local) Adjust(_ context.Context, subject core.Subject, delta core.Charge) error {
	return l.update(subject, func(slots []slot, t limit.Time) error {
		for i := range slots {
			// A refund of nothing must not open a window.
			if s := &slots[i]; s.rule.Algorithm != limit.Concurrent && (s.amount(delta) > 0 || s.InUse(t) > 0) {
				s.add(s.amount(delta))
			}
		}
		return nil
	})
}

func (l *local) RenewPermit(_ context.Context, subject core.Subject, permit core.Token) error {
	return l.release(subject, permit, true)
}

func (l *local) ReleasePermit(_ context.Context, subject core.Subject, permit core.Token) error {
	return l.release(subject, permit, false)
}

func (l *local) release(subject core.Subject, permit core.Token, holdAgain bool) error {
	return l.update(subject, func(slots []slot, t limit.Time) error {
		err := core.ErrNotOwner
		for i := range slots {
			if s := &slots[i]; s.Release(permit) {
				s.changed, err = true, nil
				if holdAgain {
					s.Hold(s.rule, t, permit)
				}
			}
		}
		return err
	})
}

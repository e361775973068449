package policy

import (
	"cmp"
	"fmt"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// CheckKey charges one limit whose counter is the caller's own key. A cost of
// zero means 1. The decision has no Limits.
//
// Unlike the counter of a policy, a live key keeps its algorithm, a fixed
// window keeps its length, and a refusal writes nothing.
func CheckKey(tx backend.Tx, key []byte, l core.Limit, cost int64) (core.Decision, error) {
	m, cost := limit.Meter{Limit: &keyLimit}, cmp.Or(cost, 1)
	if err := loadKey(tx, key, &l, cost, &m); err != nil {
		return core.Decision{}, err
	}
	return chargeKey(tx, key, l.Durable, cost, &m)
}

// keyLimit is the limit of every key's meter, whose rule says all the rest.
var keyLimit core.Limit

func loadKey(tx backend.Tx, key []byte, l *core.Limit, cost int64, m *limit.Meter) error {
	m.Rule = limit.RuleOf(l, limit.TermsOf(l))
	if err := validateKeyCheck(key, *l, cost, m.Rule.Capacity); err != nil {
		return err
	}
	v, err := getCounter(tx, key)
	if err != nil {
		return err
	}
	c, now := &m.Counter, tx.Now()
	switch _, err := readMeter(m, v.Data); {
	case err != nil:
		return err
	case v.Kind == backend.None:
	case c.Algorithm != m.Rule.Algorithm:
		return invalid("algorithm", "must be the one that the key was created with, until it expires")
	case c.Algorithm == limit.Fixed && now < c.Start+c.Period:
		m.Rule.Period = c.Period
	}
	m.Begin(limit.Time{Now: now})
	m.Expires, m.Dirty = v.Expires, false
	return nil
}

func chargeKey(tx backend.Tx, key []byte, durable bool, cost int64, m *limit.Meter) (core.Decision, error) {
	t := limit.Time{Now: tx.Now()}
	m.Ask(t, cost)
	if wait := m.RetryAfter(t); wait > 0 {
		tx.Note(stats.LimitRefused)
		return core.Decision{Outcome: core.Refused, Remaining: m.Remaining(t), RetryAfter: wait, Reset: m.Reset(t)}, nil
	}

	// Anyone may invent a key, so new ones leave the last room to quotas.
	d, standing := backend.Coalesced, backend.Returning
	if durable {
		d, standing = backend.Synced, backend.Customer
	}
	if isNew := m.Expires == 0 && m.Counter.InUse(t) == 0; isNew && tx.Crowded(key, standing) {
		return core.Decision{}, errCrowded
	}
	m.Counter.Add(cost)
	if err := storeKey(tx, key, m, d); err != nil {
		return core.Decision{}, err
	}
	tx.Note(stats.LimitAllowed)
	return core.Decision{Outcome: core.Allowed, Remaining: m.Remaining(t), Reset: m.Reset(t)}, nil
}

func storeKey(tx backend.Tx, key []byte, m *limit.Meter, d backend.Durability) error {
	if err := tx.Admit(key, backend.Counter, d); err != nil {
		return err
	}
	m.Expires, m.Dirty = max(m.Counter.Expires(m.Rule, limit.Time{Now: tx.Now()}), m.Line.Expires()), false
	tx.Put(key, backend.Value{Kind: backend.Counter, Expires: m.Expires, Data: appendMeter(tx.Scratch(), m)}, d)
	return nil
}

func validateKeyCheck(key []byte, l core.Limit, cost, capacity int64) error {
	const onlyInPolicy = "applies only to the limits of a policy"
	switch {
	case len(key) == 0:
		return invalid("key", "must not be empty")
	case len(key) > core.MaxKeySize:
		return tooLong("key", core.MaxKeySize)
	case l.Algorithm == core.Concurrency, l.Algorithm == core.Balance:
		return invalid("algorithm", "must be fixed_window, sliding_window or token_bucket")
	case l.Calendar != "":
		return invalid("period", "must be a duration")
	case l.Per != "":
		return invalid("per", onlyInPolicy)
	case l.Unit != "":
		return invalid("unit", onlyInPolicy)
	case l.Penalty != 0:
		return invalid("penalty", onlyInPolicy)
	case l.NotifyAt != "":
		return invalid("notify_at", onlyInPolicy)
	case l.DryRun:
		return invalid("dry_run", onlyInPolicy)
	}
	l.Name = "-" // the key is all the name it needs
	if err := l.Validate(); err != nil {
		return err
	}
	if cost < 1 || cost > capacity {
		return invalid("cost", fmt.Sprintf("must be from 1 to %d, the most that this limit admits", capacity))
	}
	return nil
}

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
// window keeps its length, and a refusal never writes.
func CheckKey(tx backend.Tx, key []byte, l core.Limit, cost int64) (core.Decision, error) {
	rule, cost := limit.RuleOf(&l, limit.TermsOf(&l)), cmp.Or(cost, 1)
	if err := validateKeyCheck(key, &l, cost, rule.Capacity); err != nil {
		return core.Decision{}, err
	}
	v, err := getCounter(tx, key)
	if err != nil {
		return core.Decision{}, err
	}
	if hasLine(v.Data) {
		k := &KeyWait{Key: key, Limit: l, Cost: cost}
		_, err := k.try(tx, new(limit.Waiter)) // whose deadline has passed
		return k.Decision, err
	}
	var c limit.Counter
	if _, err := readCounter(&c, v.Data); err != nil {
		return core.Decision{}, err
	}
	t := limit.Time{Now: tx.Now()}
	if !fitRule(&rule, &c, t) {
		return core.Decision{}, errKeyAlgorithm
	}
	c.Advance(rule, t)
	if wait := c.Wait(rule, t, cost); wait > 0 {
		tx.Note(stats.LimitRefused)
		return core.Decision{
			Outcome:    core.Refused,
			Remaining:  c.Remaining(rule, t),
			RetryAfter: limit.UntilExpiry(wait, v.Expires, t),
			Reset:      limit.UntilExpiry(c.Reset(rule, t), v.Expires, t),
		}, nil
	}

	d, err := admitKey(tx, key, v.Kind == backend.None, l.Durable)
	if err != nil {
		return core.Decision{}, err
	}
	c.Add(cost)
	tx.Put(key, backend.Value{Kind: backend.Counter, Expires: c.Expires(rule, t), Data: appendCounter(tx.Scratch(), &c)}, d)
	tx.Note(stats.LimitAllowed)
	return core.Decision{Outcome: core.Allowed, Remaining: c.Remaining(rule, t), Reset: limit.UntilExpiry(c.Reset(rule, t), 0, t)}, nil
}

var errKeyAlgorithm = invalid("algorithm", "must be the one that the key was created with, until it expires")

// fitRule gives r the length of a live fixed window. It reports false if c has another algorithm.
func fitRule(r *limit.Rule, c *limit.Counter, t limit.Time) bool {
	if c.Algorithm == limit.Fixed && t.Now < c.Start+c.Period {
		r.Period = c.Period
	}
	return c.Algorithm == 0 || c.Algorithm == r.Algorithm
}

// admitKey asks for room. Anyone may invent a key, so new ones leave the last of it to quotas.
func admitKey(tx backend.Tx, key []byte, isNew, durable bool) (backend.Durability, error) {
	d, standing := backend.Coalesced, backend.Returning
	if durable {
		d, standing = backend.Synced, backend.Customer
	}
	if isNew && tx.Crowded(key, standing) {
		return d, errCrowded
	}
	return d, tx.Admit(key, backend.Counter, d)
}

func validateKeyCheck(key []byte, l *core.Limit, cost, capacity int64) error {
	const onlyInPolicy = "applies only to the limits of a policy"
	switch {
	case len(key) == 0:
		return invalid("key", "must not be empty")
	case len(key) > core.MaxKeySize:
		return tooLong("key", core.MaxKeySize)
	case backend.Reserved(key):
		return core.ErrWrongType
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

package policy

import (
	"cmp"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/backend"
	"github.com/penstock-gateway/penstock/internal/rules/calendar"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
)

// A meter is one limit and its counter, during one operation.
type meter struct {
	*core.Limit // as written; rule has the tenant's figures
	key         []byte
	rule        limit.Rule
	calendar    calendar.Calendar
	memo        calendar.Memo
	keep        int // totals of closed periods

	counter limit.Counter
	totals  []byte // in their stored form
	expires int64  // of the key as it was found; zero if never
	dirty   bool   // the counter has to be stored

	exceeded bool
	wait     int64
}

// load reads the counter and brings it up to t.
func (m *meter) load(tx backend.Tx, t limit.Time) error {
	v, err := getCounter(tx, m.key)
	if err != nil {
		return err
	}
	if m.totals, err = readCounter(&m.counter, v.Data); err != nil {
		return err
	}
	if m.keep == 0 {
		m.totals = nil
	} else if m.counter.Over(t) {
		totals, err := readTotals(m.totals)
		if err != nil {
			return err
		}
		m.totals = appendTotals(nil, m.counter.Turn(m.rule, t, totals, m.keep))
	}
	m.dirty = m.counter.Advance(m.rule, t)
	m.expires, m.exceeded, m.wait = v.Expires, false, 0
	return nil
}

// amount returns what the charge holds for this limit.
func (m *meter) amount(c *core.Charge) int64 {
	if m.Unit != "" {
		return c.Units[m.Unit]
	}
	return c.Cost
}

func (m *meter) concurrent() bool { return m.rule.Algorithm == limit.Concurrent }

// ask notes whether need, which is within the capacity, fits now.
func (m *meter) ask(t limit.Time, need int64) {
	m.wait = m.counter.Wait(m.rule, t, need)
	m.exceeded = m.wait > 0
}

func (m *meter) add(n int64) {
	if n != 0 {
		m.counter.Add(n)
		m.dirty = true
	}
}

func (m *meter) store(tx backend.Tx, t limit.Time, d backend.Durability) {
	expires := m.counter.Expires(m.rule, t)
	if expires <= t.Now {
		tx.Delete(m.key, d)
		return
	}
	expires += int64(m.keep) * m.rule.Period
	data := append(appendCounter(tx.Scratch(), &m.counter), m.totals...)
	tx.Put(m.key, backend.Value{Kind: backend.Counter, Expires: expires, Data: data}, d)
	m.expires = expires
}

func (m *meter) status(t limit.Time) core.Status {
	return core.Status{
		Name:       m.Name,
		Algorithm:  cmp.Or(m.Algorithm, core.FixedWindow),
		Limit:      m.rule.Refill,
		Period:     duration(m.rule.Period),
		Unit:       m.Unit,
		Remaining:  m.counter.Remaining(m.rule, t),
		RetryAfter: untilExpiry(m.wait, m.expires, t),
		Reset:      untilExpiry(m.counter.Reset(m.rule, t), m.expires, t),
		Exceeded:   m.exceeded,
	}
}

// untilExpiry cuts a wait short at the end of its key. That comes first when
// the key was given its life under a more generous rule, or by EXPIRE.
func untilExpiry(wait, expires int64, t limit.Time) time.Duration {
	if expires != 0 {
		wait = min(wait, expires-t.Now)
	}
	return duration(wait)
}

func duration(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

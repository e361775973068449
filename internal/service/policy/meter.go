package policy

import (
	"github.com/penstock-gateway/penstock/internal/rules/calendar"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/service/alerts"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A meter is a limit with its stored counter, during one operation.
type meter struct {
	limit.Meter
	slot
	key      []byte
	calendar calendar.Calendar
	memo     calendar.Memo
	keep     int    // totals of closed periods
	totals   []byte // in their stored form
	brief    bool   // it holds only doubted charges

	outboxKey []byte         // nil without thresholds
	outbox    *alerts.Outbox // if it has to be stored
}

// durable reports whether a charge must be on disk before the reply.
func (m *meter) durable() bool { return m.Durable || m.Prepaid() }

// loadMeter reads the counter and brings it up to the op's time.
func (op *Op) loadMeter(tx backend.Tx, m *meter) error {
	t := op.time
	v, err := op.get(tx, m.key, &m.slot)
	if err != nil {
		return err
	}
	if m.totals, err = readMeter(&m.Meter, v.Data); err != nil {
		return err
	}
	m.keep, m.brief = op.totalsToKeep(m), false
	if m.keep == 0 {
		m.totals = nil
	} else if m.Counter.Over(t) {
		totals, err := readTotals(m.totals)
		if err != nil {
			return err
		}
		m.totals = appendTotals(nil, m.Counter.Turn(m.Rule, t, totals, m.keep))
	}
	m.Expires = v.Expires
	m.Begin(t)
	return nil
}

// value returns what is to be stored, which is nothing for a counter that is as good as new.
func (m *meter) value(buf []byte, t limit.Time) backend.Value {
	if m.Prepaid() {
		return backend.Value{Kind: backend.Counter, Data: appendCounter(buf, &m.Counter)}
	}
	expires := m.Counter.Expires(m.Rule, t)
	held := max(m.Counter.Closed, m.Line.Expires())
	if max(expires, held) <= t.Now {
		return backend.Value{}
	}
	if expires += int64(m.keep) * m.Rule.Period; m.brief {
		expires = min(expires, t.Now+doubtLife)
	}
	expires = max(expires, held)
	data := append(appendMeter(buf, &m.Meter), m.totals...)
	return backend.Value{Kind: backend.Counter, Expires: expires, Data: data}
}

package policy

import (
	"github.com/penstock-gateway/penstock/internal/rules/calendar"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A meter is a limit with its stored counter, during one operation.
type meter struct {
	limit.Meter
	key      []byte
	calendar calendar.Calendar
	memo     calendar.Memo
	keep     int    // totals of closed periods
	totals   []byte // in their stored form
}

// load reads the counter and brings it up to t.
func (m *meter) load(tx backend.Tx, t limit.Time) error {
	v, err := getCounter(tx, m.key)
	if err != nil {
		return err
	}
	if m.totals, err = readCounter(&m.Counter, v.Data); err != nil {
		return err
	}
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

func (m *meter) store(tx backend.Tx, t limit.Time, d backend.Durability) {
	expires := m.Counter.Expires(m.Rule, t)
	if max(expires, m.Counter.Closed) <= t.Now {
		tx.Delete(m.key, d)
		return
	}
	expires = max(expires+int64(m.keep)*m.Rule.Period, m.Counter.Closed)
	data := append(appendCounter(tx.Scratch(), &m.Counter), m.totals...)
	tx.Put(m.key, backend.Value{Kind: backend.Counter, Expires: expires, Data: data}, d)
}

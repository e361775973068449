package policy

import (
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// This file charges the limits for requests that passed without a check. They must be
// paid for and count against long limits, but a short one would only lock its client out.

// isReport reports whether the op is about such requests. With At, it is about a
// check, and is for the meter and the balances alone.
func (op *Op) isReport() bool { return op.Charge.Admitted != 0 && op.Charge.At == 0 }

// spares reports whether the op is a correction that leaves a limit alone.
func (op *Op) spares(l *core.Limit) bool {
	switch s := &op.Subject; {
	case op.Charge.MeterOnly:
		return true
	case op.Charge.Admitted == 0, l.Algorithm == core.Balance:
		return false
	case !op.isReport(), l.Per == core.PerAddress: // a report names no address
		return true
	case l.Per == core.PerCaller:
		return s.Caller == ""
	default:
		return l.Per != core.PerAll && s.Tenant == ""
	}
}

// report charges each limit that takes the report.
func (op *Op) report(tx backend.Tx, billed bool) error {
	for i := range op.meters {
		m := &op.meters[i]
		if m.DryRun || op.dryRun() { // which leads nobody into debt
			continue
		}
		if err := op.reportTo(m); err != nil {
			return err
		}
		m.brief = op.onlyDoubted(m)
	}
	op.mark = op.idKey != nil && (billed || slices.ContainsFunc(op.meters, func(m meter) bool { return m.Dirty }))
	return op.commit(tx)
}

func (op *Op) reportTo(m *meter) error {
	c, t, n := &m.Counter, op.time, op.Charge.Cost
	if m.Unit != "" {
		n = op.Charge.Units[m.Unit]
	}
	switch at := op.Charge.Admitted; {
	case m.Prepaid():
		limit.Adjust([]*limit.Meter{&m.Meter}, &op.Charge, t)
		return nil
	case n == 0, m.Algorithm == core.Concurrency, !limit.Long(time.Duration(m.Rule.Period) * time.Millisecond):
		return nil
	case m.Calendar != "" && at < m.Rule.Start:
		return op.addToTotal(m, at, n)
	case m.Calendar == "" && at <= t.Wall-m.Rule.Period:
		return nil
	case m.Calendar == "": // a debt would reach into later periods
		n = min(n, c.Remaining(m.Rule, t))
	}
	c.Add(n)
	if m.Dirty = true; c.InUse(t) == 0 && c.Closed == 0 && len(m.totals) == 0 {
		*c = limit.Counter{} // nothing of it stays
	}
	return nil
}

// addToTotal adds n to the closed period that holds a time, if that is kept.
func (op *Op) addToTotal(m *meter, at, n int64) error {
	if m.Rule.Start-at > int64(m.keep)*m.Rule.Period || op.onlyDoubted(m) {
		return nil
	}
	totals, err := readTotals(m.totals)
	if err != nil {
		return err
	}
	period := m.calendar.At(at)
	late := limit.Total{Start: period.Start, Period: period.End - period.Start, Used: n}
	m.totals, m.Dirty = appendTotals(nil, limit.File(totals, late, m.keep)), true
	return nil
}

// leavesNothingLasting reports whether the op is a report that changes only counters of doubted charges.
func (op *Op) leavesNothingLasting() bool {
	return op.isReport() && op.bill.key == nil && !slices.ContainsFunc(op.meters, func(m meter) bool { return m.Dirty && !m.brief })
}

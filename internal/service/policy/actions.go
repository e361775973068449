package policy

import (
	"fmt"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// adjust applies to a blocked tenant too, whose request may have begun before the block.
func (op *Op) adjust(tx backend.Tx) error {
	if landed, err := op.hasLanded(tx); err != nil || landed {
		return err
	}
	switch due, err := op.isDue(tx); {
	case err != nil, !due && op.series.key == nil:
		return err
	case !due:
		return op.commit(tx) // the serial, since a repeat may outlast the charge ID
	}
	if op.Charge.Doubted {
		return op.doubt(tx)
	}
	billed, err := op.draftBill(tx)
	if err != nil {
		return err
	}
	if len(op.meters) == 0 || op.tenant != nil && op.tenant.Exempt {
		op.mark = billed && op.idKey != nil
		return op.commit(tx)
	}
	if op.isReport() {
		return op.report(tx, billed)
	}
	for i := range op.meters {
		m := &op.meters[i]
		if op.Charge.Unverified && !op.isQuota(m) {
			continue
		}
		delta := op.Charge
		if m.Per == core.PerAll && op.hasOwnLimit() {
			delta.Pause = 0 // one tenant's pause is not everyone's
		}
		limit.Adjust(op.limits[i:i+1], &delta, op.time)
		if c := &m.Counter; op.Charge.Undo != 0 && c.Algorithm == limit.Calendar && c.Used == 0 && c.Closed == 0 && len(m.totals) == 0 {
			*c = limit.Counter{} // nothing of it stays
		}
		m.brief = op.onlyDoubted(m)
	}
	op.mark = op.idKey != nil
	return op.commit(tx)
}

// hasOwnLimit reports whether the subject can be paused apart from everyone else.
func (op *Op) hasOwnLimit() bool {
	return !isNobody(&op.Subject) && slices.ContainsFunc(op.limits, func(m *limit.Meter) bool {
		return m.Per != core.PerAll && !m.DryRun && !m.Prepaid()
	})
}

// movePermit renews or releases the permit wherever it is still held.
func (op *Op) movePermit(tx backend.Tx) error {
	held := false
	for i := range op.meters {
		m := &op.meters[i]
		if m.Dirty = m.Counter.Release(op.Permit); m.Dirty && op.Action == Renew {
			m.Counter.Hold(m.Rule, op.time, op.Permit)
		}
		held = held || m.Dirty
	}
	if !held {
		return core.ErrNotOwner
	}
	return op.commit(tx)
}

func (op *Op) read() error {
	op.Usage = core.Usage{Limits: make([]core.LimitUsage, len(op.meters))}
	if t := op.tenant; t != nil {
		op.Usage.Plan, op.Usage.Blocked, op.Usage.Exempt = t.Plan, t.Blocked, t.Exempt
	}
	for i := range op.meters {
		m := &op.meters[i]
		totals, err := readTotals(m.totals)
		if err != nil {
			return err
		}
		m.Ask(op.time, 1)
		u := core.LimitUsage{Status: m.Status(op.time), Used: m.Counter.InUse(op.time)}
		for _, t := range totals {
			if end := t.Start + t.Period; end <= op.time.Wall {
				u.Closed = append(u.Closed, core.PeriodTotal{
					Start: time.UnixMilli(t.Start).UTC(), End: time.UnixMilli(end).UTC(), Used: t.Used,
				})
			}
		}
		op.Usage.Limits[i] = u
	}
	return nil
}

// reset makes allowances whole, and lifts their penalties and pauses. The totals of closed
// periods stay, and so do balances.
func (op *Op) reset(tx backend.Tx) error {
	for _, name := range op.Only {
		if !slices.ContainsFunc(op.meters, func(m meter) bool { return m.Name == name }) {
			return invalid("limits", fmt.Sprintf("names %.64q, which is not a limit of this policy", name))
		}
		if slices.ContainsFunc(op.meters, func(m meter) bool { return m.Name == name && m.Prepaid() }) {
			return invalid("limits", fmt.Sprintf("names %q, a balance, which only credits and corrections change", name))
		}
	}
	nobody := isNobody(&op.Subject)
	for i := range op.meters {
		m := &op.meters[i]
		if m.Prepaid() {
			continue
		}
		if len(op.Only) > 0 {
			m.Dirty = slices.Contains(op.Only, m.Name)
		} else {
			m.Dirty = m.Per != core.PerAll || nobody // one tenant's reset is not everyone's
		}
		if m.Counter.Used, m.Counter.Closed, m.Line.Paused = 0, 0, 0; len(m.totals) == 0 {
			m.Counter = limit.Counter{}
		}
	}
	return op.commit(tx)
}

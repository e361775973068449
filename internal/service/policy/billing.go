package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// This file keeps the meter of a policy with [core.Policy.Meter]. Each month of a
// tenant is a key beside its counters, so one step writes both, on a cluster too.

const (
	meterPrefix = backend.MeterPrefix + "{"
	monthsKept  = 13 // after the month has ended

	// prepareSlack is how far the clock may move between preparing a check and running it.
	prepareSlack = time.Minute
)

// A month is counted from January of the year 0.
type month int

func monthOf(t time.Time) month {
	year, m, _ := t.UTC().Date()
	return month(year*12 + int(m) - 1)
}

func (m month) start() time.Time { return time.Date(0, time.Month(m+1), 1, 0, 0, 0, 0, time.UTC) }

// A sheet is the key of one month.
type sheet struct {
	month month
	key   []byte
}

// A bill is what one operation does to the meter.
type bill struct {
	prepared time.Time
	sheets   []sheet // that it may need; none if nothing is metered
	keyBuf   []byte

	key   []byte // that is to be written; nil if none is
	value backend.Value
	buf   []byte
	isNew bool
}

func (op *Op) metered() bool { return op.policy != nil && op.policy.Meter }

// prepareBill declares each month that the op may turn out to be about.
func (op *Op) prepareBill() error {
	b, c := &op.bill, &op.Charge
	b.sheets, b.keyBuf = b.sheets[:0], b.keyBuf[:0]
	switch {
	case op.Action != Adjust && (c.At != 0 || c.MeterOnly || c.Admitted != 0):
		return invalid("at", "applies only to a correction, as do meter_only and admitted")
	case c.At < 0 || c.At > core.MaxCount:
		return invalid("at", "must be the time of a check")
	case c.Admitted < 0 || c.Admitted > core.MaxCount:
		return invalid("admitted", "must be a time after 1970")
	case !op.metered() || op.Subject.Tenant == "" || op.Action != Check && op.Action != Adjust && op.Action != Read:
		return nil
	}
	for unit := range c.Units {
		if unit == "" || unit == core.Requests || len(unit) > core.MaxNameSize {
			return invalid(fmt.Sprintf("units.%.64s", unit), "cannot be metered: a unit has 1 to 64 bytes, and requests stands for the cost")
		}
	}
	b.prepared = op.service.usage.Now()
	op.declare(monthOf(b.prepared.Add(-prepareSlack)))
	op.declare(monthOf(b.prepared.Add(prepareSlack)))
	if op.Action != Check {
		op.declare(monthOf(b.prepared) - 1)
	}
	if at := cmp.Or(c.At, c.Undo, c.Admitted); at != 0 && at < b.prepared.UnixMilli() {
		op.declare(monthOf(time.UnixMilli(at)))
	}
	return nil
}

func (op *Op) declare(m month) {
	b := &op.bill
	if b.keyOf(m) == nil {
		start := len(b.keyBuf)
		b.keyBuf = appendSheetKey(b.keyBuf, op.Subject.Tenant, op.Subject.Policy, m)
		b.sheets, op.keys = append(b.sheets, sheet{m, b.keyBuf[start:]}), append(op.keys, b.keyBuf[start:])
	}
}

func (b *bill) keyOf(m month) []byte {
	for _, s := range b.sheets {
		if s.month == m {
			return s.key
		}
	}
	return nil
}

// billedAt returns when the op's request was admitted.
func (op *Op) billedAt() time.Time {
	t, c := op.time, &op.Charge
	at := cmp.Or(c.Admitted, t.Wall)
	if checked := cmp.Or(c.At, c.Undo); checked != 0 {
		at = checked + t.Wall - t.Now
	}
	if day := time.UnixMilli(min(at, t.Wall)).UTC(); op.bill.keyOf(monthOf(day)) != nil {
		return day
	}
	return op.bill.prepared.UTC()
}

// draftBill adds the charge to the meter, for commit to store. It reports whether there is one.
func (op *Op) draftBill(tx backend.Tx) (bool, error) {
	b := &op.bill
	if len(b.sheets) == 0 {
		return false, nil
	}
	day, cost := op.billedAt(), op.Charge.Cost
	if op.Action == Check {
		cost = limit.Amount(&op.Charge, "")
	}
	m := monthOf(day)
	v, err := getCounter(tx, b.keyOf(m))
	if err != nil {
		return false, err
	}
	if b.buf, err = addToSheet(b.buf[:0], v.Data, day.Day(), cost, op.Charge.Units); err != nil {
		return false, err
	}
	if b.isNew = v.Kind == backend.None; b.isNew {
		v.Expires = (m + 1 + monthsKept).start().UnixMilli() + op.time.Now - op.time.Wall
	}
	b.key, b.value = b.keyOf(m), backend.Value{Kind: backend.Counter, Expires: v.Expires, Data: b.buf}
	return true, nil
}

// billIsDurable reports whether the bill must be on disk before the reply, as a durable limit is.
func (op *Op) billIsDurable() bool {
	return op.bill.key != nil && slices.ContainsFunc(op.policy.Limits, func(l core.Limit) bool { return l.Durable || l.Algorithm == core.Balance })
}

// admitBill never lets a meter wait among the newcomers: without room, a new tenant is
// refused. One that nobody can make up overdraws the room, by one key a month, or
// a full store would stop every customer on the first of the month.
func (op *Op) admitBill(tx backend.Tx, d backend.Durability) error {
	b, standing := &op.bill, backend.Billed
	if b.key == nil {
		return nil
	}
	if op.tenant != nil || op.Charge.Verified || op.hasPaid() {
		return tx.Admit(b.key, backend.None, d)
	}
	if op.Charge.Unverified {
		standing = backend.Customer
	}
	if b.isNew && op.Action == Check && !op.hasHistory() && tx.Crowded(b.key, standing) {
		return errCrowded
	}
	return tx.Admit(b.key, backend.Counter, d)
}

// hasPaid reports whether the tenant was ever credited.
func (op *Op) hasPaid() bool {
	return slices.ContainsFunc(op.limits, func(m *limit.Meter) bool { return m.Prepaid() && m.Counter.Credited > 0 })
}

// hasHistory reports whether a quota of the tenant has been used in an earlier period.
func (op *Op) hasHistory() bool {
	return slices.ContainsFunc(op.meters, func(m meter) bool { return op.owns(&m) && len(m.totals) > 0 })
}

func (op *Op) writeBill(tx backend.Tx, d backend.Durability) {
	switch b := &op.bill; {
	case b.key == nil:
	case len(b.value.Data) == 0:
		tx.Delete(b.key, d)
	default:
		tx.Put(b.key, b.value, d)
	}
}

// readBill puts the last month and this one into the op's usage.
func (op *Op) readBill(tx backend.Tx) error {
	now := monthOf(op.bill.prepared)
	for m := now - 1; m <= now; m++ {
		if key := op.bill.keyOf(m); key != nil {
			rows, err := readSheet(tx, key)
			if err != nil {
				return err
			}
			op.Usage.Metered = append(op.Usage.Metered, rows...)
		}
	}
	return nil
}

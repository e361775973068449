package policy

import (
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A charge ID is remembered for the longest period of its limits, within these bounds.
const (
	minIDLife = int64(time.Minute / time.Millisecond)
	maxIDLife = int64(24 * time.Hour / time.Millisecond)
)

func (op *Op) check(tx backend.Tx) (err error) {
	q := op.question()
	if q.Repeat, q.Permit, err = op.findEarlier(tx); err != nil {
		return err
	}
	charged, err := limit.Decide(&op.Decision, op.limits, &q, tx.Token)
	op.Decision.Tailored = op.tailored
	switch {
	case err != nil || len(op.Decision.Limits) == 0:
		return err
	case !charged:
		op.keepRecast(tx)
		return nil
	case q.Repeat && slices.ContainsFunc(op.meters, func(m meter) bool { return m.Durable }):
		backend.Confirm(tx, op.idKey)
	}
	return op.commit(tx, op.idKey != nil && !q.Repeat)
}

func (op *Op) question() limit.Question {
	q := limit.Question{Charge: &op.Charge, Time: op.time, DryRun: op.policy != nil && op.policy.DryRun || op.view.DryRun(op.time.Wall)}
	if op.tenant != nil {
		q.Blocked, q.Exempt = op.tenant.Blocked, op.tenant.Exempt
	}
	return q
}

// Describe returns what the catalog alone says of a prepared op: the decision
// for a subject that has used nothing before. It does not call the back end.
func (op *Op) Describe(now time.Time) *core.Decision {
	op.time = limit.Time{Now: now.UnixMilli(), Wall: now.UnixMilli()}
	op.applyTerms()
	for _, m := range op.limits {
		m.Counter, m.Expires = limit.Counter{}, 0
		m.Begin(op.time)
	}
	q, d := op.question(), new(core.Decision)
	q.Charge = new(core.Charge)
	_, _ = limit.Decide(d, op.limits, &q, func() core.Token { return 0 }) // every limit admits a cost of 1
	d.Tailored = op.tailored
	return d
}

// findEarlier reports whether a charge with the op's ID was admitted, and its permit.
func (op *Op) findEarlier(tx backend.Tx) (found bool, permit core.Token, err error) {
	if op.idKey == nil {
		return false, 0, nil
	}
	v, err := getCounter(tx, op.idKey)
	if err != nil || v.Kind == backend.None {
		return false, 0, err
	}
	permit, err = readMarker(v.Data)
	return true, permit, err
}

// commit stores the dirty meters, and the charge ID if mark is set, or nothing.
// They share one durability, so that a crash cannot part a durable charge from
// its ID or from the other limits.
func (op *Op) commit(tx backend.Tx, mark bool) error {
	d, idLife := backend.Coalesced, minIDLife
	for i := range op.meters {
		m := &op.meters[i]
		if m.Dirty && (m.Durable || op.Action == Reset) {
			d = backend.Synced
		}
		idLife = max(idLife, min(m.Rule.Period, maxIDLife))
	}
	for i := range op.meters {
		if m := &op.meters[i]; m.Dirty {
			if err := tx.Admit(m.key, op.admitAs(), d); err != nil {
				return err
			}
		}
	}
	if mark {
		if op.Charge.IDTTL > 0 {
			idLife = min(timing.Millis(op.Charge.IDTTL), maxIDLife)
		}
		if err := tx.Admit(op.idKey, backend.Counter, d); err != nil {
			return err
		}
		data := appendMarker(tx.Scratch(), op.Decision.Permit)
		tx.Put(op.idKey, backend.Value{Kind: backend.Counter, Expires: op.time.Now + idLife, Data: data}, d)
	}
	for i := range op.meters {
		if m := &op.meters[i]; m.Dirty {
			m.store(tx, op.time, d)
		}
	}
	return nil
}

// admitAs lets the actions that add nothing through when memory is full.
func (op *Op) admitAs() backend.Kind {
	if op.Action == Check || op.Action == Adjust {
		return backend.Counter
	}
	return backend.None
}

// keepRecast stores the counters that a changed rule has recast, although
// nothing is charged: otherwise each refusal would recast them anew, and they
// would never recover.
func (op *Op) keepRecast(tx backend.Tx) {
	for i := range op.meters {
		if m := &op.meters[i]; m.Dirty && tx.Admit(m.key, backend.Counter, backend.Coalesced) == nil {
			m.store(tx, op.time, backend.Coalesced)
		}
	}
}

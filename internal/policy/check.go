package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/backend"
)

// A charge ID is remembered for the longest period of its limits, within these bounds.
const (
	minIDLife = int64(time.Minute / time.Millisecond)
	maxIDLife = int64(24 * time.Hour / time.Millisecond)
)

// An earlier is what is known of a charge with the same ID.
type earlier struct {
	charged bool
	permit  core.Token
}

func (op *Op) check(tx backend.Tx) error {
	op.Decision, op.culprit = core.Decision{Limits: op.Decision.Limits[:0]}, ""
	op.Charge.Cost = cmp.Or(op.Charge.Cost, 1)
	dryRun := op.Charge.DryRun || op.policy != nil && op.policy.DryRun || op.view.DryRun(op.time.Wall)
	if op.Decision.Outcome = op.standing(dryRun); op.Decision.Outcome != "" {
		return nil
	}

	before, err := op.findEarlier(tx)
	if err != nil {
		return err
	}
	fits, err := op.askAll(before, dryRun)
	if err != nil {
		return err
	}
	if fits {
		op.chargeAll(tx, before)
		if before.charged && slices.ContainsFunc(op.meters, func(m meter) bool { return m.Durable }) {
			backend.Confirm(tx, op.idKey)
		}
		if err := op.commit(tx, op.idKey != nil && !before.charged); err != nil {
			return err
		}
	} else {
		op.keepRecast(tx)
	}
	op.decide(!fits && !dryRun)
	return nil
}

// standing returns the outcome for a tenant that limits do not decide about, or "".
func (op *Op) standing(dryRun bool) core.Outcome {
	switch t := op.tenant; {
	case t == nil:
	case t.Exempt:
		return core.Exempt
	case t.Blocked && dryRun:
		return core.WouldRefuse
	case t.Blocked:
		return core.Blocked
	}
	return ""
}

func (op *Op) findEarlier(tx backend.Tx) (earlier, error) {
	if op.idKey == nil {
		return earlier{}, nil
	}
	v, err := getCounter(tx, op.idKey)
	if err != nil || v.Kind == backend.None {
		return earlier{}, err
	}
	permit, err := readMarker(v.Data)
	return earlier{charged: true, permit: permit}, err
}

// askAll reports whether every limit that may refuse has room.
func (op *Op) askAll(before earlier, dryRun bool) (fits bool, err error) {
	fits = true
	for i := range op.meters {
		switch m := &op.meters[i]; {
		case m.concurrent():
			if before.permit == 0 || !m.counter.Holds(before.permit) {
				m.ask(op.time, 1)
			}
		case before.charged:
		case m.amount(&op.Charge) <= m.rule.Capacity:
			m.ask(op.time, max(m.amount(&op.Charge), 1))
		case dryRun || m.DryRun:
			m.exceeded = true // an error would turn the request away, which a dry run never does
		default:
			return false, m.tooCostly()
		}
		fits = fits && (!op.meters[i].exceeded || op.meters[i].DryRun)
	}
	return fits, nil
}

func (m *meter) tooCostly() error {
	field := "cost"
	if m.Unit != "" {
		field = "units." + m.Unit
	}
	return invalid(field, fmt.Sprintf("is more than limit %q could ever admit, which is %d", m.Name, m.rule.Capacity))
}

// chargeAll charges the meters that have room. A repeat pays nothing, but needs
// its place among the requests in flight like any other.
func (op *Op) chargeAll(tx backend.Tx, before earlier) {
	d := &op.Decision
	for i := range op.meters {
		switch m := &op.meters[i]; {
		case m.exceeded:
		case m.concurrent():
			if d.Permit = cmp.Or(d.Permit, before.permit); d.Permit == 0 {
				d.Permit = tx.Token()
			}
			if life := duration(m.rule.Period); d.PermitTTL == 0 || life < d.PermitTTL {
				d.PermitTTL = life
			}
			m.counter.Release(d.Permit)
			m.counter.Hold(m.rule, op.time, d.Permit)
			m.dirty = true
		case !before.charged:
			m.add(m.amount(&op.Charge))
		}
	}
}

// commit stores the dirty meters, and the charge ID if mark is set, or nothing.
// They share one durability, so that a crash cannot part a durable charge from
// its ID or from the other limits.
func (op *Op) commit(tx backend.Tx, mark bool) error {
	d, idLife := backend.Coalesced, minIDLife
	for i := range op.meters {
		m := &op.meters[i]
		if m.dirty && (m.Durable || op.Action == Reset) {
			d = backend.Synced
		}
		idLife = max(idLife, min(m.rule.Period, maxIDLife))
	}
	for i := range op.meters {
		if m := &op.meters[i]; m.dirty {
			if err := tx.Admit(m.key, op.admitAs(), d); err != nil {
				return err
			}
		}
	}
	if mark {
		if err := tx.Admit(op.idKey, backend.Counter, d); err != nil {
			return err
		}
		data := appendMarker(tx.Scratch(), op.Decision.Permit)
		tx.Put(op.idKey, backend.Value{Kind: backend.Counter, Expires: op.time.Now + idLife, Data: data}, d)
	}
	for i := range op.meters {
		if m := &op.meters[i]; m.dirty {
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
		if m := &op.meters[i]; m.dirty && tx.Admit(m.key, backend.Counter, backend.Coalesced) == nil {
			m.store(tx, op.time, backend.Coalesced)
		}
	}
}

// decide fills in the decision from the meters.
func (op *Op) decide(refused bool) {
	d := &op.Decision
	d.Outcome = core.Allowed
	tightest := 0
	for i := range op.meters {
		m := &op.meters[i]
		if refused && m.DryRun {
			m.exceeded, m.wait = false, 0 // nobody should be told that this one refused
		}
		if m.exceeded {
			d.Outcome, op.culprit = core.WouldRefuse, m.Name
		}
		d.Limits = append(d.Limits, m.status(op.time))
		if i > 0 && op.tighter(i, tightest) {
			tightest = i
		}
	}
	s := &d.Limits[tightest]
	d.Remaining, d.Reset = s.Remaining, s.Reset
	if s.Exceeded {
		op.culprit = s.Name
	}
	if refused {
		d.Outcome, d.RetryAfter = core.Refused, s.RetryAfter
	}
}

// tighter reports whether limit i says more than limit j about what may still be sent.
func (op *Op) tighter(i, j int) bool {
	switch a, b := &op.Decision.Limits[i], &op.Decision.Limits[j]; {
	case op.meters[i].DryRun != op.meters[j].DryRun:
		return op.meters[j].DryRun
	case a.Exceeded != b.Exceeded:
		return a.Exceeded
	case a.RetryAfter != b.RetryAfter:
		return a.RetryAfter > b.RetryAfter
	case a.Remaining != b.Remaining:
		return a.Remaining < b.Remaining
	default:
		return a.Reset > b.Reset
	}
}

package policy

import (
	"time"

	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A charge ID is remembered for the longest period of its limits, within these bounds.
const (
	minIDLife = int64(time.Minute / time.Millisecond)
	maxIDLife = int64(24 * time.Hour / time.Millisecond)
)

// commit stores the dirty meters of every policy, and the charge IDs that are to be
// marked, or nothing. They share one durability, so that a crash cannot part a
// durable charge from its ID or from the other limits.
func (op *Op) commit(tx backend.Tx) error {
	d := backend.Coalesced
	for i := range op.policies() {
		op.part(i).watch(tx)
		if p := op.part(i); p.durable() || p.billIsDurable() {
			d = backend.Synced
		}
	}
	for i := range op.policies() {
		if err := op.part(i).admit(tx, d); err != nil {
			return err
		}
	}
	for i := range op.policies() {
		op.part(i).write(tx, d)
	}
	return nil
}

func (op *Op) durable() bool {
	for i := range op.meters {
		if m := &op.meters[i]; m.Dirty && (m.durable() || m.outbox != nil || op.Action == Reset) {
			return true
		}
	}
	return false
}

func (op *Op) admit(tx backend.Tx, d backend.Durability) error {
	if err := op.admitBill(tx, d); err != nil {
		return err
	}
	for i := range op.meters {
		if m := &op.meters[i]; m.Dirty {
			if err := op.place(tx, m.key, &m.slot, op.standing(m), m.durable(), d); err != nil {
				return err
			}
		}
	}
	if op.mark && !op.followsCheck() {
		if err := op.place(tx, op.idKey, &op.idSlot, op.markerStanding(), d == backend.Synced, d); err != nil {
			return err
		}
	}
	return op.admitSeries(tx, d)
}

// admitAs lets the actions that add nothing through when memory is full.
func (op *Op) admitAs() backend.Kind {
	if op.Action == Check || op.Action == Adjust {
		return backend.Counter
	}
	return backend.None
}

func (op *Op) write(tx backend.Tx, d backend.Durability) {
	op.writeBill(tx, d)
	op.writeSeries(tx, d)
	if op.mark && op.followsCheck() {
		op.put(tx, op.idKey, &op.idSlot, backend.Value{}, d) // the charge is undone, so its ID is free
	} else if op.mark {
		data := appendMarker(tx.Scratch(), op.permit)
		op.put(tx, op.idKey, &op.idSlot, backend.Value{Kind: backend.Counter, Expires: op.time.Now + op.idLife(), Data: data}, d)
	}
	for i := range op.meters {
		if m := &op.meters[i]; m.Dirty {
			op.put(tx, m.key, &m.slot, m.value(tx.Scratch(), op.time), d)
			op.writeOutbox(tx, m, d)
		}
	}
}

func (op *Op) idLife() int64 {
	if op.leavesNothingLasting() {
		return doubtLife
	}
	life := timing.Millis(op.Charge.IDTTL)
	if life <= 0 {
		life = minIDLife
		for i := range op.meters {
			life = max(life, op.meters[i].Rule.Period)
			if op.meters[i].Prepaid() {
				return maxIDLife
			}
		}
	}
	return min(life, maxIDLife)
}

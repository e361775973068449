package policy

import (
	"cmp"
	"encoding/binary"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A request that fails counts towards a quota, but does not show that its tenant
// exists. This file keeps the counters of such tenants from lasting. The doubted
// amounts are held only in this process: without them a counter is merely kept.

// doubtLife is how long a counter that holds only doubted charges outlives the last.
const doubtLife = int64(time.Hour / time.Millisecond)

// followsCheck reports whether a correction's ID is that of the check which it is about.
func (r *Request) followsCheck() bool {
	return r.Action == Adjust && !r.OwnID && (r.Charge.Doubted || r.Charge.Unverified && r.Charge.Undo != 0)
}

// isDue reports whether a correction is to be made, as far as its ID tells. A check
// that was a repeat paid nothing, so to follow it up would touch another's charge.
func (op *Op) isDue(tx backend.Tx) (bool, error) {
	if op.idKey == nil || !op.followsCheck() {
		repeat, _, err := op.findEarlier(tx)
		return !repeat, err
	}
	marker, err := op.get(tx, op.idKey, &op.idSlot)
	return marker.Expires == cmp.Or(op.Charge.Undo, op.Charge.At)+op.idLife(), err
}

// doubt notes the amounts, and shortens the life of each quota that holds no others.
func (op *Op) doubt(tx backend.Tx) error {
	doubts := &op.service.doubts
	for i := range op.meters {
		m := &op.meters[i]
		if !op.mayBeMadeUp(m) {
			continue
		}
		id := op.newcomerID(m.key)
		old := doubts.get(id, op.time.Now)
		sum := min(amountIn(old)+max(limit.Amount(&op.Charge, m.Unit), 0), core.MaxCount)
		doubts.set(id, backend.Value{Kind: backend.Counter, Expires: op.time.Now + doubtLife, Data: binary.AppendVarint(nil, sum)})
		backend.OnDiscard(tx, func() { doubts.set(id, old) })
		m.brief = op.onlyDoubted(m)
		m.Dirty = m.Dirty || m.brief
	}
	return op.commit(tx)
}

func amountIn(doubted backend.Value) int64 {
	amount, _ := binary.Varint(doubted.Data)
	return amount
}

// mayBeMadeUp reports whether m is a quota of a subject that the store knows nothing else of.
func (op *Op) mayBeMadeUp(m *meter) bool {
	return op.tenant == nil && op.isQuota(m) && !m.durable() && len(m.totals) == 0
}

// onlyDoubted reports whether all that m has counted was doubted.
func (op *Op) onlyDoubted(m *meter) bool {
	if !op.mayBeMadeUp(m) {
		return false
	}
	doubted := amountIn(op.service.doubts.get(op.newcomerID(m.key), op.time.Now))
	return doubted > 0 && m.Counter.InUse(op.time) <= doubted
}

// totalsToKeep returns for how many periods a counter that has just been read is to
// stay. Nobody reports what becomes of an unverified check, so it goes by the use.
func (op *Op) totalsToKeep(m *meter) int {
	switch {
	case op.Action != Check && !op.isReport() || !op.Charge.Unverified || op.tenant != nil || m.Per == core.PerAll:
		return m.keep
	case !m.stored && m.waiting.Kind == backend.None:
		return 0
	case len(m.totals) == 0 && !m.Counter.Over(op.time) && limit.Young(m.Counter.Used, &op.Charge, m.Unit):
		return min(m.keep, 1)
	}
	return m.keep
}

package policy

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A check cannot tell a new customer from an invented one. So while counters are
// short of room, a new one is neither stored nor refused: it counts in this
// process, and moves to the store if its subject comes back.

// generationSize is half the number of counters that can wait at once.
const generationSize = 1 << 15

// newcomers are the counters that wait for room. When the young generation is
// full, those that were not used during it are forgotten.
type newcomers struct {
	until atomic.Int64 // when the last of them expires

	mu         sync.Mutex // guards the maps
	young, old map[uint64]backend.Value
}

var newcomerSeed = maphash.MakeSeed()

func (n *newcomers) get(id uint64, now int64) backend.Value {
	n.mu.Lock()
	defer n.mu.Unlock()
	v, ok := n.young[id]
	if !ok {
		v = n.old[id]
	}
	if now >= v.Expires {
		return backend.Value{}
	}
	n.setLocked(id, v)
	return v
}

// set takes v, or with a zero value forgets id.
func (n *newcomers) set(id uint64, v backend.Value) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.setLocked(id, v)
}

func (n *newcomers) setLocked(id uint64, v backend.Value) {
	delete(n.old, id)
	if v.Kind == backend.None {
		delete(n.young, id)
		return
	}
	if n.young == nil || len(n.young) >= generationSize {
		n.young, n.old = map[uint64]backend.Value{}, n.young
	}
	n.young[id] = v
	n.until.Store(max(n.until.Load(), v.Expires))
}

var errCrowded = fmt.Errorf("%w: the room that is left for counters is kept for known customers", backend.ErrNoRoom)

// A slot is where a counter or a marker is, during one operation.
type slot struct {
	stored  bool
	waiting backend.Value // if it is among the newcomers
	waits   bool          // its next value goes there
}

func (op *Op) newcomerID(key []byte) uint64 {
	return maphash.Bytes(newcomerSeed, key) + 3*maphash.String(newcomerSeed, op.Namespace)
}

// get returns the value of key, wherever it is.
func (op *Op) get(tx backend.Tx, key []byte, s *slot) (backend.Value, error) {
	v, err := getCounter(tx, key)
	*s = slot{stored: v.Kind != backend.None}
	if n := &op.service.newcomers; !s.stored && op.time.Now < n.until.Load() {
		s.waiting = n.get(op.newcomerID(key), op.time.Now)
		return s.waiting, nil
	}
	return v, err
}

// place decides where the next value of key goes. One that must be durable cannot wait.
func (op *Op) place(tx backend.Tx, key []byte, s *slot, standing backend.Standing, durable bool, d backend.Durability) error {
	kind := op.admitAs()
	if durable {
		standing = max(standing, backend.Customer)
	}
	if !s.stored && standing != backend.Listed && tx.Crowded(key, standing) {
		if durable && kind != backend.None {
			return errCrowded
		}
		s.waits, kind = true, backend.None
	}
	return tx.Admit(key, kind, d)
}

// put writes v, or with a zero value deletes, where place has decided.
func (op *Op) put(tx backend.Tx, key []byte, s *slot, v backend.Value, d backend.Durability) {
	var waiting backend.Value
	switch {
	case v.Kind == backend.None:
		tx.Delete(key, d)
	case s.waits:
		waiting = v
		waiting.Data = bytes.Clone(v.Data)
	default:
		tx.Put(key, v, d)
	}
	if old := s.waiting; old.Kind != backend.None || waiting.Kind != backend.None {
		n, id := &op.service.newcomers, op.newcomerID(key)
		n.set(id, waiting)
		backend.OnDiscard(tx, func() { n.set(id, old) })
	}
}

// standing ranks the new counter of m by how easily a flood could make its like,
// and by what it would cost to forget it.
func (op *Op) standing(m *meter) backend.Standing {
	switch {
	case m.stored, m.Prepaid(), m.Per == core.PerAll, op.tenant != nil && cmp.Or(m.Per, core.PerTenant) == core.PerTenant:
		return backend.Listed
	case op.Charge.Verified && m.Per != core.PerAddress:
		return backend.Listed
	case op.Charge.Unverified && !op.seen():
		return backend.Stranger
	case op.isQuota(m):
		return backend.Customer
	case op.seen(), m.Rule.Period > time.Hour.Milliseconds():
		return backend.Returning
	}
	return backend.Stranger
}

// markerStanding is standing for the marker of a charge ID.
func (op *Op) markerStanding() backend.Standing {
	if op.seen() {
		return backend.Returning
	}
	return backend.Stranger
}

// seen reports whether the subject has been charged before.
func (op *Op) seen() bool {
	for i := range op.meters {
		if m := &op.meters[i]; op.owns(m) && (m.stored || m.waiting.Kind != backend.None) {
			return true
		}
	}
	return false
}

// owns reports whether the counter of m is the subject's alone.
func (op *Op) owns(m *meter) bool {
	return m.Per != core.PerAll && (m.Per != core.PerAddress || op.Subject.Tenant == "" && op.Subject.Caller == "")
}

// isQuota reports whether m counts for a tenant or caller, by the calendar, for more than a day or for good.
func (op *Op) isQuota(m *meter) bool {
	const day = int64(24 * time.Hour / time.Millisecond)
	named := op.Subject.Tenant != "" && m.Per != core.PerCaller || op.Subject.Caller != "" && m.Per == core.PerCaller
	return named && op.owns(m) && (m.Calendar != "" || m.Prepaid() || m.Rule.Period > day)
}

package embedded

import (
	"fmt"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// maxOverdraft is how far past a memory limit a transaction that has begun to
// write may go. It is twice the largest that a client can queue, so it stops
// only one that would otherwise take the process down.
const maxOverdraft = 128 << 20

var errRunaway = fmt.Errorf("%w: the transaction or script has gone 128 MiB past the memory limit", core.ErrFull)

// A whole is what is known of a transaction of several commands. There is no
// rollback, so the memory limit answers its first write for all of them.
type whole struct {
	wanted, decided bool
	refusal         error
}

// KeepWhole makes the memory limit admit all the writes that follow, or none.
func (tx *Tx) KeepWhole() { tx.whole.wanted = true }

// Refusal returns why the writes of a whole transaction are refused, or nil.
func (tx *Tx) Refusal() error { return tx.whole.refusal }

func (tx *Tx) admitWhole(key []byte, v backend.Value) error {
	w := &tx.whole
	if !w.decided {
		// A first write that adds nothing would always pass, and the rest with it.
		if w.decided, w.refusal = true, tx.admitToPool(key, v); w.refusal == nil {
			w.refusal = tx.space.overdrawnBy(0)
		}
	}
	if w.refusal == nil && v.Kind != backend.None && tx.space.overdrawnBy(maxOverdraft) != nil {
		return errRunaway
	}
	return w.refusal
}

// overdrawnBy returns the refusal of a limit that is passed by a quarter and so
// many bytes, counting only what cannot be evicted.
func (n *Namespace) overdrawnBy(bytes int64) error {
	over := func(m *meter) bool {
		limit := m.limit.Load()
		return limit != 0 && m.kept()-bytes > limit+limit/4
	}
	switch {
	case over(&n.usage):
		return atNamespaceCap.full
	case over(&n.keyspace.usage):
		return atMemoryLimit.full
	}
	return nil
}

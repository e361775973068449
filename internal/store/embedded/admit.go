package embedded

import (
	"fmt"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// refusals say which limit is reached.
type refusals struct{ memory, counters, tenant error }

func refusalsAt(limit string) *refusals {
	return &refusals{
		memory:   fmt.Errorf("%w: %s is reached", core.ErrFull, limit),
		counters: fmt.Errorf("%w: counters have used their share of %s", core.ErrFull, limit),
		tenant:   fmt.Errorf("%w: the tenant's idempotency records have used their share of %s", core.ErrFull, limit),
	}
}

var (
	atMemoryLimit  = refusalsAt("the memory limit")
	atNamespaceCap = refusalsAt("the namespace's memory cap")
)

// Admit implements [backend.Tx].
func (tx *Tx) Admit(key []byte, kind backend.Kind, d backend.Durability) error {
	if err := tx.admitToDisk(d); err != nil {
		return err
	}
	if tx.whole.wanted {
		return tx.admitWhole(key, kind)
	}
	return tx.admitToMemory(key, kind)
}

func (tx *Tx) admitToMemory(key []byte, kind backend.Kind) error {
	n := tx.space
	if kind == backend.None {
		return nil
	}
	refusal := tx.fits(key, kind, &n.usage, atNamespaceCap)
	if refusal == nil {
		refusal = tx.fits(key, kind, &n.keyspace.usage, atMemoryLimit)
	}
	if refusal == nil || n.name == backend.SystemNamespace {
		return nil
	}
	switch kind {
	case backend.Counter, backend.Record, backend.Lease, backend.Semaphore:
		// What was admitted once may run its course.
		if tx.Get(key).Kind == kind {
			return nil
		}
	}
	return refusal
}

// fits returns why the limit of m has no room for a new value.
func (tx *Tx) fits(key []byte, kind backend.Kind, m *meter, at *refusals) error {
	limit := m.limit.Load()
	if limit == 0 {
		return nil
	}
	share := limit / counterShare
	if kind == backend.Counter {
		if m.counters.Load() >= share {
			return at.counters
		}
		return nil
	}
	kept := m.kept.Load()
	free := limit - share - kept
	if kind == backend.Cached { // it may borrow what counters leave unused
		free += share - m.counters.Load()
	}
	switch {
	case free <= 0:
		return at.memory
	case kind == backend.Record && kept/tenantGreed >= free && tx.space.tenantBytes(tx.db, key)/tenantGreed >= free:
		return at.tenant
	}
	return nil
}

// admitToDisk asks about the disk once, so that one which fills up or recovers
// in the middle of a transaction does not refuse half of it.
func (tx *Tx) admitToDisk(d backend.Durability) error {
	k := tx.space.keyspace
	if k.journal == nil || d == backend.Coalesced {
		return nil
	}
	if !tx.askedDisk {
		tx.askedDisk, tx.diskErr = true, k.journal.Err()
	}
	err := tx.diskErr
	if err != nil && d == backend.Lazy && k.journal.Appended()-k.journal.Synced() < maxBacklog {
		return nil
	}
	return err
}

package embedded

import (
	"cmp"
	"fmt"

	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// refusals say which limit is reached, and by whom.
type refusals struct {
	full, owner, stranger error
	pool                  [share.Pools]error
}

func refusalsAt(limit string) *refusals {
	r := &refusals{
		full:     fmt.Errorf("%w: %s is reached", backend.ErrNoRoom, limit),
		owner:    fmt.Errorf("%w: the tenant's idempotency records have used their share of %s", backend.ErrNoRoom, limit),
		stranger: fmt.Errorf("%w: what is left of %s is kept for clients that have had a success", backend.ErrNoRoom, limit),
	}
	for pool := range share.Pool(share.Pools) {
		r.pool[pool] = fmt.Errorf("%w: %s have used their share of %s", backend.ErrNoRoom, pool.Contents(), limit)
	}
	return r
}

var (
	atMemoryLimit  = refusalsAt("the memory limit")
	atNamespaceCap = refusalsAt("the namespace's memory cap")
	atDiskLimit    = refusalsAt("the disk's capacity")
)

// Admit implements [backend.Tx].
func (tx *Tx) Admit(key []byte, kind backend.Kind, d backend.Durability) error {
	return tx.admit(key, backend.Value{Kind: kind}, d)
}

// AdmitRecord implements [backend.Tx].
func (tx *Tx) AdmitRecord(key, data []byte, d backend.Durability) error {
	return tx.admit(key, backend.Value{Kind: backend.Record, Data: data}, d)
}

func (tx *Tx) admit(key []byte, v backend.Value, d backend.Durability) error {
	if err := cmp.Or(tx.fault, tx.admitToDisk(d)); err != nil {
		return err
	}
	if tx.whole.wanted {
		return tx.admitWhole(key, v)
	}
	return tx.admitToPool(key, v)
}

func (tx *Tx) admitToPool(key []byte, v backend.Value) error {
	n, k := tx.space, tx.space.keyspace
	if v.Kind == backend.None || n.name == backend.SystemNamespace {
		return nil
	}
	pool := share.PoolOf(key, v.Kind)
	if pool == share.Records {
		err := tx.admitRecord(key, v)
		if err == nil && !replay.IsOpen(v.Data) { // which spares a claim the lookup
			n.strangers.Note(key, tx.Get(key), v, tx.Now())
		}
		return err
	}
	at := atNamespaceCap
	if !n.usage.refuses(pool) {
		if at = atMemoryLimit; !k.usage.refuses(pool) {
			return nil
		}
	}
	switch v.Kind {
	case backend.Counter, backend.Lease, backend.Semaphore:
		// What was admitted once may run its course.
		if tx.Get(key).Kind == v.Kind {
			return nil
		}
	}
	k.room.refused[pool].Full(k.logger, pool.String())
	return at.pool[pool]
}

// refuses reports whether a pool without owners has used its share.
func (m *meter) refuses(pool share.Pool) bool {
	limit := m.limit.Load()
	switch {
	case limit == 0:
		return false
	case pool == share.Counters || pool == share.Cache:
		return m.free(pool, limit) <= 0
	}
	return share.Over(m.bytes[pool].Load(), m.free(pool, limit))
}

func (tx *Tx) admitRecord(key []byte, v backend.Value) error {
	n, k := tx.space, tx.space.keyspace
	if !k.room.spills || v.Data == nil || replay.IsOpen(v.Data) {
		if err := tx.fitsMemory(key, v, &n.usage, atNamespaceCap); err != nil {
			return err
		}
		if err := tx.fitsMemory(key, v, &k.usage, atMemoryLimit); err != nil {
			return err
		}
	}
	if err := tx.admitRecent(key); err != nil {
		return err
	}
	free := k.room.diskFree.Load()
	if k.journal == nil || share.Ample(k.room.diskRecords.Load(), free, len(v.Data)) {
		return nil
	}
	ask, ok := share.AskFor(key, tx.Get(key), v)
	if !ok {
		return nil
	}
	if ask.Answer() {
		free += k.room.diskMargin.Load() / 2
	}
	verdict := ask.Judge(free, k.room.onDisk.Held(ask.Owner), k.room.onDisk.Held(ask.Member), n.strangers.Held(&ask, tx.Now()))
	return atDiskLimit.of(ask.Note(verdict, key, &k.room.diskRefused, k.logger, diskPool))
}

func (tx *Tx) fitsMemory(key []byte, v backend.Value, m *meter, at *refusals) error {
	limit := m.limit.Load()
	if limit == 0 {
		return nil
	}
	free := m.free(share.Records, limit)
	if share.Ample(m.bytes[share.Records].Load(), free, len(v.Data)) {
		return nil
	}
	ask, ok := share.AskFor(key, tx.Get(key), v)
	if !ok {
		return nil
	}
	k, held := tx.space.keyspace, tx.space.ledgers[tx.db].Load()
	var strangers int64
	if !k.room.spills { // or else their errors are on disk
		strangers = tx.space.strangers.Held(&ask, tx.Now())
	}
	verdict := ask.Judge(free, held.Held(ask.Owner), held.Held(ask.Member), strangers)
	return at.of(ask.Note(verdict, key, &k.room.refused[share.Records], k.logger, share.Records.String()))
}

func (r *refusals) of(verdict share.Verdict) error {
	return [...]error{share.Fits: nil, share.OverShare: r.owner, share.Stranger: r.stranger, share.Full: r.full}[verdict]
}

// counterRoom is the percent of the counters' pool that each standing may fill.
var counterRoom = [...]int64{backend.Stranger: 70, backend.Returning: 80, backend.Customer: 90, backend.Billed: 96, backend.Listed: 100}

// Crowded implements [backend.Tx].
func (tx *Tx) Crowded(_ []byte, s backend.Standing) bool {
	k := tx.space.keyspace
	for _, m := range [...]*meter{&tx.space.usage, &k.usage} {
		pool := m.limit.Load() / 100 * reserves[share.Counters]
		if pool != 0 && m.bytes[share.Counters].Load() >= pool*counterRoom[s]/100 {
			k.room.refused[share.Counters].OverShare(k.logger, share.Counters.String(), share.Newcomers)
			return true
		}
	}
	return false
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

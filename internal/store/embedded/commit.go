package embedded

import (
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const (
	scratchSize = 8 << 10
	keptBuffer  = 1 << 20 // the largest buffer that a pooled transaction keeps

	// maxBacklog is how far the disk may fall behind before every write waits
	// for it, or is refused if the disk is full.
	maxBacklog = 64 << 20
)

func (n *Namespace) newTx(db int) *Tx {
	tx, _ := n.keyspace.txs.Get().(*Tx)
	if tx == nil {
		tx = &Tx{scratch: make([]byte, 0, scratchSize)}
	}
	tx.space, tx.db = n, db
	return tx
}

// run takes the locks and runs op. If op panics, what it has changed is still
// journalled, so that memory and disk agree, and the locks are released.
func (tx *Tx) run(op backend.Op, keys ...[]byte) (receipt backend.Receipt, err error) {
	k := tx.space.keyspace
	tx.locked = tx.space.lockWhole(tx.locked, keys...)
	defer tx.finish(&receipt)
	if k.onDisk() {
		tx.readAhead(keys)
	}
	if k.closed.Load() {
		return receipt, errClosed
	}
	if len(tx.declared) > 1 {
		tx.prefetch()
	}
	tx.now = k.clock.now()
	if err = op.Run(tx); tx.fault != nil {
		err = tx.fault
	}
	return receipt, err
}

func (tx *Tx) finish(receipt *backend.Receipt) {
	k := tx.space.keyspace
	if !tx.effects.empty() {
		tx.commit()
	}
	if len(tx.stamped) > 0 {
		tx.space.stamps.mu.Unlock()
	}
	for s := range tx.space.each(tx.locked) {
		if len(s.ready) > 0 {
			s.wakeNext()
		}
		s.mu.Unlock()
	}

	if tx.wait != 0 && tx.wait > k.synced() {
		receipt.Position = tx.wait
	}
	receipt.Recalls = tx.recalls
	if tx.waiter != nil {
		receipt.Parked = tx.waiter
	}
	space, grew, completedBy := tx.space, tx.grew, tx.completedBy
	tx.reset()
	k.txs.Put(tx)
	if grew && space.aside.Load() == nil { // evicting would wait for the script
		space.makeRoom()
	}
	if completedBy != 0 {
		space.awaitDisk(completedBy)
	}
}

// commit hands the effects to the journal while the locks still hide them.
func (tx *Tx) commit() {
	k := tx.space.keyspace
	pos, synced := k.append(&tx.effects), k.synced()
	for s := range tx.space.each(tx.locked) {
		s.written = pos
		if tx.flushed && tx.mustSync {
			s.barrier, s.durable = pos, pos
		}
	}
	for _, w := range tx.durable {
		w.shard.noteDurable(w.id, pos, synced)
	}
	if tx.mustSync {
		for _, s := range tx.stamped {
			s.pos = pos
		}
	}
	if tx.mustSync || pos > synced+maxBacklog && k.journal.Err() == nil {
		tx.reveal(pos)
	}
}

func (tx *Tx) reset() {
	clear(tx.declared)
	tx.declared, tx.durable, tx.stamped = tx.declared[:0], tx.durable[:0], nil
	tx.locked, tx.wait, tx.waiter, tx.whole = 0, 0, nil, whole{}
	tx.mustSync, tx.flushed, tx.grew, tx.askedDisk = false, false, false, false
	tx.fault, tx.completedBy, tx.recalls = nil, 0, nil
	tx.forgetFetched()
	tx.effects.reset()
	if cap(tx.effects.buf) > keptBuffer {
		tx.effects.buf, tx.durable = nil, nil
	}
}

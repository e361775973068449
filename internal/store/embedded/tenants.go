package embedded

import (
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

type ledger = share.Ledger

// charge adds the entry at pos to its owner's account, times 1 or -1.
func (t *table) charge(pos int, times int64) {
	e := t.at(pos)
	if e.kind != backend.Record && e.kind != backend.Once || t.space.keyspace.tallyOf(e) == recentBytes {
		return
	}
	l := &t.space.ledgers[t.db]
	if l.Load() == nil {
		l.CompareAndSwap(nil, new(ledger))
	}
	l.Load().Add(share.AccountsOf(e.split()), times*e.footprint())
}

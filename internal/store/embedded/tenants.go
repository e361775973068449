package embedded

import (
	"bytes"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// tenantGreed bounds a tenant's idempotency records to this many times the room
// that is still free. One tenant alone gets four fifths of the room, the next
// four fifths of the rest, and one that holds little is served to the last.
const tenantGreed = 4

// A ledger estimates what each tenant's records take in one database, in a fixed
// space. A tenant adds to one cell in each row, and is judged by the smaller, so
// it is mistaken for a greedy one only if it shares both cells with such.
type ledger [2][1024]atomic.Int64

func (l *ledger) cells(hash uint64) (a, b *atomic.Int64) {
	const width = uint64(len(l[0]))
	return &l[0][hash%width], &l[1][hash/width%width]
}

// tenantOf returns the part of a record's key that says whose it is: the tenant,
// or without one the caller. docs/reference/shared-format.md describes these keys. One that
// a client made up belongs to nobody.
func tenantOf(key []byte) (tenant []byte, ok bool) {
	rest, ok := bytes.CutPrefix(key, []byte("penstock:idem:"))
	if !ok || len(rest) == 0 {
		return nil, false
	}
	return rest[:1+bytes.IndexByte(rest[1:], ':')], true
}

// charge adds the entry at pos to its tenant's account, times 1 or -1.
func (t *table) charge(pos int, times int64) {
	e := t.at(pos)
	if e.kind != backend.Record {
		return
	}
	tenant, ok := tenantOf(e.key())
	if !ok {
		return
	}
	l := &t.space.ledgers[t.db]
	if l.Load() == nil {
		l.CompareAndSwap(nil, new(ledger))
	}
	a, b := l.Load().cells(t.space.hash(tenant))
	a.Add(times * e.footprint())
	b.Add(times * e.footprint())
}

// tenantBytes returns what the records take whose tenant is that of key.
func (n *Namespace) tenantBytes(db int, key []byte) int64 {
	l := n.ledgers[db].Load()
	tenant, ok := tenantOf(key)
	if l == nil || !ok {
		return 0
	}
	a, b := l.cells(n.hash(tenant))
	return min(a.Load(), b.Load())
}

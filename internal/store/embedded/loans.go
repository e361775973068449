package embedded

import (
	"maps"
	"time"

	"github.com/penstock-gateway/penstock/internal/rules/fill"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/lend"
)

// A loan is kept beside its entry, not in it: the copies outlive an eviction,
// and a recall concerns whoever looks at the key after the entry is gone.
type loan struct {
	*lend.Loan
	until int64
}

// Lender returns what knows the clients that hold copies of cache entries.
func (n *Namespace) Lender() *lend.Lender { return &n.lender }

// Lends reports whether [Tx.Lend] can succeed. Holders count in real time, so
// a keyspace with an injected clock lends nothing.
func (tx *Tx) Lends() bool { return tx.db == 0 && tx.space.keyspace.clock.source == nil }

// Lend lets a holder serve the fresh cache entry under key, and returns for how long.
func (tx *Tx) Lend(key []byte, holder int64) time.Duration {
	v := tx.Get(key)
	item, err := fill.Decode(v.Data)
	if v.Kind != backend.Cached || err != nil {
		return 0
	}
	until := tx.now + lend.Term.Milliseconds()
	for _, end := range [...]int64{v.Expires, item.FreshUntil} {
		if end != 0 {
			until = min(until, end)
		}
	}

	p := tx.locate(tx.db, key)
	s, id := p.shard, p.id()
	if old, ok := s.loans[id]; ok && tx.space.endLoan(old, tx.now) {
		delete(s.loans, id)
	}
	lent := tx.space.lender.Lend(s.loans[id].Loan, holder, key, item.Tags())
	if lent == nil {
		return 0
	}
	if s.loans == nil {
		s.loans = make(map[keyID]loan)
	}
	s.loans[id] = loan{lent, until}
	if item.Outdated(tx) { // by an operation on another shard, too early to find the loan
		tx.callIn(p)
		return 0
	}
	return time.Duration(until-tx.now-1) * time.Millisecond // now is rounded down
}

// endLoan reports whether no copy is in use any more, and if so tells the lender.
func (n *Namespace) endLoan(l loan, now int64) bool {
	over := now >= l.until || l.Returned()
	if over {
		n.lender.Forget(l.Loan)
	}
	return over
}

// touch tells all who depend on a key that it was written.
func (tx *Tx) touch(p place) {
	p.shard.touch(p.id())
	tx.callIn(p)
}

// callIn recalls the copies of a key, and makes the outcome wait for that.
func (tx *Tx) callIn(p place) {
	if l, ok := p.shard.loans[p.id()]; ok {
		tx.callInLoan(l)
	}
}

func (tx *Tx) callInLoan(l loan) {
	if tx.now < l.until {
		tx.space.lender.Recall(l.Loan)
		tx.recalls.Add(l.Loan)
	}
}

// callInAll is callIn for all the keys of a database.
func (tx *Tx) callInAll(db int) {
	if db != 0 {
		return
	}
	for s := range tx.space.each(allShards) {
		for _, l := range s.loans {
			tx.callInLoan(l)
		}
	}
}

// observe makes a reader wait until no copy contradicts what it has found.
func (tx *Tx) observe(p place, found bool) {
	if !found {
		tx.callIn(p)
	} else if l, ok := p.shard.loans[p.id()]; ok {
		tx.recalls.Add(l.Loan)
	}
}

func (n *Namespace) sweepLoans(s *shard, now int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.loans, func(_ keyID, l loan) bool { return n.endLoan(l, now) })
	if len(s.loans) == 0 {
		s.loans = nil
	}
}

// OutwaitLeases returns when the read leases that clients have now are over.
func (k *Keyspace) OutwaitLeases() {
	var end time.Time
	for _, n := range k.spaces() {
		if leased := n.lender.Leased(); leased.After(end) {
			end = leased
		}
	}
	time.Sleep(time.Until(end))
}

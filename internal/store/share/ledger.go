package share

import "sync/atomic"

// Cells is how many cells a ledger has.
const Cells = 2 * width

const width = 1024

// Cells returns the two cells of a ledger that an account adds to. It is judged
// by the smaller, so it is mistaken for a greedy one only if it shares both with such.
func (a Account) Cells() (first, second int) { return int(a % width), int(width + a/width%width) }

// A Ledger estimates the bytes of each account, in a fixed space however many
// there are. It is safe for concurrent use.
type Ledger [Cells]atomic.Int64

// Add charges bytes, which may be negative, to the accounts.
func (l *Ledger) Add(to Accounts, bytes int64) {
	for _, a := range [...]Account{to.Owner, to.Member} {
		if a != 0 {
			first, second := a.Cells()
			l[first].Add(bytes)
			l[second].Add(bytes)
		}
	}
}

// Held returns the bytes of an account. The ledger may be nil.
func (l *Ledger) Held(a Account) int64 {
	if l == nil || a == 0 {
		return 0
	}
	first, second := a.Cells()
	return min(l[first].Load(), l[second].Load())
}

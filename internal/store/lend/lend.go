// Package lend keeps track of the copies of cache entries that clients serve
// from their own memory, and recalls them when an entry changes.
//
// A [Holder] is one client. It may serve its copies only under a read lease, and
// it gets that only in a [Renewal], which first names all that has been recalled.
// So once a [Loan] is recalled, its copy is out of use when the holder has
// acknowledged that or when the lease that it had at that moment has ended,
// whichever comes first. Whatever shows the change waits until then.
package lend

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Lease is how long a read lease lasts, and so the longest that a holder
	// can delay a write.
	Lease = 100 * time.Millisecond

	// Term is how long a loan lasts at most, unless the entry is asked for again.
	Term = 10 * time.Second

	// maxBytes bounds the loans of a lender. Past it, entries are not lent.
	maxBytes = 16 << 20

	// The bytes of a loan, of each of its tags and holders, and of the set that a tag has.
	loanOverhead, tagOverhead, holderOverhead, setOverhead = 192, 72, 8, 256
)

// Shorten returns how long a holder may count on d. The rest allows for clocks
// that run at different rates.
func Shorten(d time.Duration) time.Duration { return d - d/10 }

// A Lender has the loans of one namespace. The zero value is ready for use, and
// its lock is taken after any other.
type Lender struct {
	mu      sync.Mutex // guards the rest, and the holders and loans
	holders map[int64]*Holder
	byTag   map[string]map[*Loan]struct{}
	bytes   int
	leased  time.Time // the end of the latest lease
}

// A Loan is the copies of one entry.
type Loan struct {
	key      string
	tags     []string
	holders  []*Holder
	bytes    int // without the holders
	recalled atomic.Bool
	recalls  []*recall // final once recalled is set
}

// Lend adds a holder to loan, or to a new one for key if that is nil. It returns
// nil if the holder is unknown, the loan has been recalled or there is no room.
func (l *Lender) Lend(loan *Loan, holder int64, key []byte, tags iter.Seq[[]byte]) *Loan {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.holders[holder]
	switch {
	case h == nil, loan != nil && loan.recalled.Load():
		return nil
	case loan != nil && slices.Contains(loan.holders, h):
		return loan
	case l.bytes >= maxBytes:
		return nil
	case loan == nil:
		loan = l.newLoan(key, tags)
	}
	// A hot entry's loan can outlast any number of holders.
	l.bytes -= loan.size()
	loan.holders = append(slices.DeleteFunc(loan.holders, (*Holder).gone), h)
	l.bytes += loan.size()
	return loan
}

func (loan *Loan) size() int { return loan.bytes + holderOverhead*len(loan.holders) }

func (l *Lender) newLoan(key []byte, tags iter.Seq[[]byte]) *Loan {
	loan := &Loan{key: string(key), bytes: loanOverhead + len(key)}
	if l.byTag == nil {
		l.byTag = make(map[string]map[*Loan]struct{})
	}
	for raw := range tags {
		tag := string(raw)
		if l.byTag[tag] == nil {
			l.byTag[tag] = make(map[*Loan]struct{})
			l.bytes += setOverhead
		}
		l.byTag[tag][loan] = struct{}{}
		loan.tags, loan.bytes = append(loan.tags, tag), loan.bytes+tagOverhead+len(tag)
	}
	l.bytes += loan.bytes
	return loan
}

// Forget ends a loan that has run out or is [Loan.Returned].
func (l *Lender) Forget(loan *Loan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tag := range loan.tags {
		set := l.byTag[tag] // gone already, if the loan has the tag twice
		if delete(set, loan); set != nil && len(set) == 0 {
			delete(l.byTag, tag)
			l.bytes -= setOverhead
		}
	}
	l.bytes -= loan.size()
}

// Recall tells the holders to drop their copies, unless they have been told.
func (l *Lender) Recall(loan *Loan) {
	l.mu.Lock()
	defer l.mu.Unlock()
	loan.recall()
}

// RecallTag recalls the loans with a tag, and adds what to wait for to pending.
func (l *Lender) RecallTag(tag []byte, pending *Recalls) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for loan := range l.byTag[string(tag)] {
		loan.recall()
		pending.Add(loan)
	}
}

func (loan *Loan) recall() {
	if loan.recalled.Load() {
		return
	}
	now := time.Now()
	for _, h := range loan.holders {
		if r := h.recall(loan.key, now); r != nil {
			loan.recalls = append(loan.recalls, r)
		}
	}
	loan.recalled.Store(true)
}

// Returned reports whether the loan was recalled and no copy is in use.
func (loan *Loan) Returned() bool {
	return loan.recalled.Load() && !slices.ContainsFunc(loan.recalls, func(r *recall) bool { return r.left() > 0 })
}

// Leased returns when all the leases that were granted so far have ended.
func (l *Lender) Leased() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leased
}

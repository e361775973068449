package lend

import "time"

// A recall stands for the keys that one renewal takes to one holder.
type recall struct {
	began        time.Time
	until        time.Time // the end of the last lease that knew nothing of them
	acknowledged chan struct{}
}

func (r *recall) acknowledge() {
	if r != nil {
		close(r.acknowledged)
	}
}

func (r *recall) left() time.Duration {
	select {
	case <-r.acknowledged:
		return 0
	default:
		return max(time.Until(r.until), 0)
	}
}

// Recalls are what an outcome has to wait for, which takes a [Lease] at most.
type Recalls map[*recall]struct{}

// Add adds those of a loan that have not ended. It has none until it is recalled.
func (rs *Recalls) Add(loan *Loan) {
	if !loan.recalled.Load() {
		return
	}
	for _, r := range loan.recalls {
		if _, known := (*rs)[r]; known || r.left() == 0 {
			continue
		}
		if *rs == nil {
			*rs = make(Recalls)
		}
		(*rs)[r] = struct{}{}
	}
}

// Left returns how long it takes for them to end if no more are acknowledged.
func (rs Recalls) Left() (left time.Duration) {
	for r := range rs {
		left = max(left, r.left())
	}
	return left
}

// Wait returns when they have ended.
func (rs Recalls) Wait() { rs.WaitUpTo(Lease) }

// WaitUpTo returns when each has ended or has gone on for limit.
func (rs Recalls) WaitUpTo(limit time.Duration) {
	for r := range rs {
		if d := min(r.left(), limit-time.Since(r.began)); d > 0 {
			select {
			case <-r.acknowledged:
			case <-time.After(d):
			}
		}
	}
}

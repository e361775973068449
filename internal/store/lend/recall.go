package lend

import (
	"slices"
	"time"
)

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
type Recalls []*recall

// Add adds those of more that have not ended.
func (rs *Recalls) Add(more Recalls) {
	for _, r := range more {
		if !slices.Contains(*rs, r) && r.left() > 0 {
			*rs = append(*rs, r)
		}
	}
}

// Left returns how long it takes for them to end if no more are acknowledged.
func (rs Recalls) Left() (left time.Duration) {
	for _, r := range rs {
		left = max(left, r.left())
	}
	return left
}

// Wait returns when they have ended.
func (rs Recalls) Wait() { rs.WaitUpTo(Lease) }

// WaitUpTo returns when each has ended or has gone on for patience.
func (rs Recalls) WaitUpTo(patience time.Duration) {
	for _, r := range rs {
		if d := min(r.left(), patience-time.Since(r.began)); d > 0 {
			select {
			case <-r.acknowledged:
			case <-time.After(d):
			}
		}
	}
}

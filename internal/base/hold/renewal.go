package hold

import (
	"sync"
	"time"
)

// Next says when a [Renewal] makes its next call.
type Next int

// The choices of Next.
const (
	OnSchedule Next = iota // a third of the TTL after the last call began
	Soon                   // after [RetryGap]
	Never
)

// A Renewal is the schedule on which a lease, a claim or a permit is renewed:
// three times in each TTL, so that one renewal may be lost or late. Between
// calls it costs a timer and no goroutine. The zero value has not started.
type Renewal struct {
	mu      sync.Mutex // guards timer and stopped
	timer   *time.Timer
	stopped bool
	calls   sync.WaitGroup
}

// Start calls renew in the background, one call at a time, for something that
// expires ttl after the time when it was asked for.
func (r *Renewal) Start(ttl time.Duration, asked time.Time, renew func() Next) {
	interval := max(ttl/3, time.Millisecond)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timer = time.AfterFunc(interval-time.Since(asked), func() {
		if !r.unlessStopped(func() { r.calls.Add(1) }) {
			return
		}
		defer r.calls.Done()
		began := time.Now()
		switch renew() {
		case OnSchedule:
			r.unlessStopped(func() { r.timer.Reset(interval - time.Since(began)) })
		case Soon:
			r.unlessStopped(func() { r.timer.Reset(RetryGap(ttl)) })
		}
	})
}

func (r *Renewal) unlessStopped(do func()) (done bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return false
	}
	do()
	return true
}

// Stop prevents further calls, and reports whether it is the first to do so. It
// does not wait for a call that is under way, so renew may use it.
func (r *Renewal) Stop() (first bool) {
	return r.unlessStopped(func() {
		r.stopped = true
		if r.timer != nil {
			r.timer.Stop()
		}
	})
}

// StopAndWait is [Renewal.Stop], and also waits for a call that is under way.
func (r *Renewal) StopAndWait() {
	r.Stop()
	r.calls.Wait()
}

// Package hold renews things in the background. A [Renewal] is the schedule for
// anything that expires. A [Hold] renews a lease, and tells its holder before
// the lease can have expired.
package hold

import (
	"context"
	"errors"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// DefaultTTL is how long the lease of a dead holder stays taken.
const DefaultTTL = 30 * time.Second

// CallTimeout bounds a call that is made on the way out.
const CallTimeout = 3 * time.Second

// ErrLost is the cause with which the context of a lease is cancelled.
var ErrLost = errors.New("penstock: the lock is lost, or is about to expire")

// A Lease is one that the store has granted.
type Lease struct {
	Store core.Leases
	Key   string
	Token core.Token
	TTL   time.Duration
}

// A Hold is a lease that is being renewed.
type Hold struct {
	Lease
	Context context.Context

	cancel   context.CancelCauseFunc
	renewing context.Context // ends with the lease, not with the holder's context
	stop     context.CancelCauseFunc
	renewal  Renewal
	deadline *time.Timer
}

// safeUntil returns until when a lease is surely held, given when it was last
// asked for. The store started counting later than that, and the margin is for
// a clock that runs faster and for the holder to notice.
func (l Lease) safeUntil(asked time.Time) time.Time { return asked.Add(l.TTL - l.TTL/10) }

// Keep starts renewing a lease that was asked for at the given time. It fails
// with [core.ErrNotOwner] if the lease is gone already.
func Keep(ctx context.Context, l Lease, asked time.Time) (*Hold, error) {
	// After a wait there is no telling when the store started counting.
	if time.Since(asked) > l.TTL/3 {
		asked = time.Now()
		err := l.Store.RenewLease(ctx, l.Key, l.Token, l.TTL)
		if err == nil && !time.Now().Before(l.safeUntil(asked)) {
			err = core.ErrNotOwner
		}
		if err != nil {
			_ = l.end(ctx, 0) // or else it expires
			return nil, err
		}
	}
	h := &Hold{Lease: l}
	h.Context, h.cancel = context.WithCancelCause(ctx)
	h.renewing, h.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	h.deadline = time.AfterFunc(time.Until(l.safeUntil(asked)), h.lose)
	h.renewal.Start(l.TTL, asked, h.renew)
	return h, nil
}

func (h *Hold) lose() {
	h.renewal.Stop()
	h.stop(ErrLost)
	h.cancel(ErrLost)
}

func (h *Hold) renew() Next {
	asked := time.Now()
	switch err := h.Store.RenewLease(h.renewing, h.Key, h.Token, h.TTL); {
	case errors.Is(err, core.ErrNotOwner):
		h.lose()
		return Never
	case err != nil:
		return Soon
	}
	if h.deadline.Stop() {
		h.deadline.Reset(time.Until(h.safeUntil(asked)))
	}
	return OnSchedule
}

// End stops renewing, and frees the lease at once or after linger. It returns
// [ErrLost] if the lease was lost before, or else the store's error.
func (h *Hold) End(linger time.Duration) error {
	h.stop(nil)
	h.cancel(nil)
	h.renewal.StopAndWait()
	h.deadline.Stop()
	err := h.end(h.Context, linger)
	if errors.Is(context.Cause(h.renewing), ErrLost) || errors.Is(err, core.ErrNotOwner) {
		return ErrLost
	}
	return err
}

func (l Lease) end(ctx context.Context, linger time.Duration) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), CallTimeout)
	defer cancel()
	if linger > 0 {
		return l.Store.RenewLease(ctx, l.Key, l.Token, linger)
	}
	return l.Store.ReleaseLease(ctx, l.Key, l.Token)
}

// While runs work and ends the hold, whichever way work ends. It returns work's
// error, joined with [ErrLost] if the lease did not last. A lease that cannot
// be freed is no failure of the work, and expires.
func (h *Hold) While(linger time.Duration, work func(context.Context) error) (err error) {
	defer func() {
		if lost := h.End(linger); errors.Is(lost, ErrLost) && !errors.Is(err, ErrLost) {
			err = errors.Join(err, lost)
		}
	}()
	return work(h.Context)
}

// RetryGap returns how long to wait after a failed call about a lease.
func RetryGap(ttl time.Duration) time.Duration { return min(ttl/10, time.Second) }

// Passing reports whether a call that failed with err is worth repeating.
func Passing(err error) bool {
	return errors.Is(err, core.ErrUnavailable) || errors.Is(err, core.ErrFull) || errors.Is(err, context.DeadlineExceeded)
}

// CheckTTL accepts zero, which stands for a default, and a time within which a
// lease can be renewed.
func CheckTTL(field string, ttl time.Duration) error {
	if ttl != 0 && (ttl < 10*time.Millisecond || ttl > core.MaxDuration) {
		return &core.InvalidError{Field: field, Reason: "must be between 10 milliseconds and 100 years"}
	}
	return nil
}

// Package lock has locks, semaphores and leader election, on the embedded
// engine or the client.
//
// A lock is a lease that is renewed in the background. Its context is cancelled
// before the lease can have expired. That cannot stop a process that is paused
// between a check and a write, so give the fence to whatever the lock guards,
// and have that refuse a lower one than it has seen.
package lock

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/hold"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// ErrLost means that the lease expired, or could not be renewed in time.
var ErrLost = hold.ErrLost

// Forever is a wait that only the context ends.
const Forever = core.MaxDuration

// Options describe a lock. The zero value is an exclusive one that is not
// waited for.
type Options struct {
	_ [0]func() // rules out == and unkeyed literals, so that any field can be added

	Wait    time.Duration // how long to wait for it
	TTL     time.Duration // how long a dead holder keeps it; zero means 30 seconds
	Holders int64         // makes it a semaphore with this many slots

	// Logger hears why [Lead] had to stand again. Nil means slog.Default().
	Logger *slog.Logger
}

// A Lock is held until it is released or lost.
type Lock struct {
	hold    *hold.Hold
	release func() error
}

// Acquire takes the lock on key, which the caller must release. It fails with
// [core.ErrHeld] if the lock is still another's after the wait. An outage is
// never reported that way.
func Acquire(ctx context.Context, store core.Leases, key string, opts Options) (*Lock, error) {
	if err := hold.CheckTTL("ttl", opts.TTL); err != nil {
		return nil, err
	}
	want := core.Lease{TTL: cmp.Or(opts.TTL, hold.DefaultTTL), Holders: opts.Holders, Wait: opts.Wait}
	for start := time.Now(); ; {
		asked := time.Now()
		token, err := store.Acquire(ctx, key, want)
		if err != nil {
			return nil, err
		}
		h, err := hold.Keep(ctx, hold.Lease{Store: store, Key: key, Token: token, TTL: want.TTL}, asked)
		if err == nil {
			return &Lock{h, sync.OnceValue(func() error { return h.End(0) })}, nil
		}
		if !errors.Is(err, core.ErrNotOwner) {
			return nil, err
		}
		if want.Wait = opts.Wait - time.Since(start); want.Wait <= 0 {
			return nil, ErrLost
		}
	}
}

// Context ends with the context given to [Acquire], on release, and with the
// cause [ErrLost] before the lease can have expired.
func (l *Lock) Context() context.Context { return l.hold.Context }

// Fence returns a number that is greater than that of every earlier holder.
func (l *Lock) Fence() core.Token { return l.hold.Token }

// Release frees the lock. It returns [ErrLost] if the lock did not last until
// now. After any other error the lease expires by itself. Later calls do nothing
// and return the same.
func (l *Lock) Release() error { return l.release() }

// Do runs work under the lock on key, and releases that however work ends. It
// returns the error of [Acquire], or that of work, joined with [ErrLost] if the
// lock did not last.
func Do(ctx context.Context, store core.Leases, key string, opts Options, work func(ctx context.Context, fence core.Token) error) error {
	l, err := Acquire(ctx, store, key, opts)
	if err != nil {
		return err
	}
	return l.while(work)
}

func (l *Lock) while(work func(context.Context, core.Token) error) error {
	return l.hold.While(0, func(ctx context.Context) error { return work(ctx, l.Fence()) })
}

// Lead stands for election under key, and calls lead for each term that it
// wins. Lead must return when its context ends. If that was because the lock
// was lost, the caller stands again, as it does through an outage.
//
// Otherwise the caller resigns, and Lead returns what lead did. It returns nil
// once ctx has ended. The Wait of opts is ignored.
func Lead(ctx context.Context, store core.Leases, key string, opts Options, lead func(ctx context.Context, fence core.Token) error) error {
	opts.Wait = Forever
	for {
		l, err := Acquire(ctx, store, key, opts)
		again := hold.Passing(err)
		if err == nil {
			err = l.while(lead)
			again = errors.Is(err, ErrLost)
		}
		if ctx.Err() != nil {
			return nil
		}
		if !again {
			return err
		}
		cmp.Or(opts.Logger, slog.Default()).WarnContext(ctx, "penstock: standing for election again", "key", key, "error", err)
		if !timing.Sleep(ctx, hold.RetryGap(cmp.Or(opts.TTL, hold.DefaultTTL))) {
			return nil
		}
	}
}

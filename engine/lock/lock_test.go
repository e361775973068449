package lock_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/lock"
)

// A link is a store that can be cut off, so that renewals hang.
type link struct {
	core.Leases
	cut atomic.Bool
}

func (l *link) Acquire(ctx context.Context, key string, lease core.Lease) (core.Token, error) {
	if l.cut.Load() {
		return 0, core.ErrUnavailable
	}
	return l.Leases.Acquire(ctx, key, lease)
}

func (l *link) RenewLease(ctx context.Context, key string, token core.Token, ttl time.Duration) error {
	if l.cut.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	return l.Leases.RenewLease(ctx, key, token, ttl)
}

func inBubble(t *testing.T, test func(*testing.T, *engine.Engine)) {
	synctest.Test(t, func(t *testing.T) {
		store, err := engine.Open("")
		is(t, err, nil)
		defer store.Close()
		test(t, store)
	})
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func nothing(context.Context, core.Token) error { return nil }

func TestLockOutlastsItsTTLAndALongWait(t *testing.T) {
	inBubble(t, func(t *testing.T, store *engine.Engine) {
		opts := lock.Options{TTL: time.Second, Wait: 5 * time.Second}
		first, err := lock.Acquire(t.Context(), store, "k", opts)
		is(t, err, nil)
		is(t, lock.Do(t.Context(), store, "k", opts, nothing), core.ErrHeld)
		time.AfterFunc(4*time.Second, func() { _ = first.Release() })
		is(t, lock.Do(t.Context(), store, "k", opts, func(ctx context.Context, fence core.Token) error {
			if time.Sleep(3 * time.Second); fence <= first.Fence() {
				t.Error("the fence did not grow")
			}
			return ctx.Err()
		}), nil)
		is(t, first.Release(), nil)
	})
}

func TestContextEndsBeforeAnotherCanHold(t *testing.T) {
	inBubble(t, func(t *testing.T, store *engine.Engine) {
		l := &link{Leases: store}
		first, err := lock.Acquire(t.Context(), l, "k", lock.Options{TTL: time.Second})
		is(t, err, nil)
		time.Sleep(1500 * time.Millisecond)
		l.cut.Store(true)
		<-first.Context().Done()
		is(t, context.Cause(first.Context()), lock.ErrLost)
		is(t, lock.Do(t.Context(), store, "k", lock.Options{}, nothing), core.ErrHeld)
		is(t, first.Release(), lock.ErrLost)
		is(t, lock.Do(t.Context(), l, "k", lock.Options{}, nothing), core.ErrUnavailable)
	})
}

func TestLockIsKeptUntilWorkEndsAndThenFreed(t *testing.T) {
	inBubble(t, func(t *testing.T, store *engine.Engine) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		func() {
			defer func() { _ = recover() }()
			_ = lock.Do(ctx, store, "k", lock.Options{TTL: time.Second}, func(context.Context, core.Token) error {
				cancel()
				time.Sleep(3 * time.Second)
				is(t, lock.Do(t.Context(), store, "k", lock.Options{}, nothing), core.ErrHeld)
				panic("work")
			})
		}()
		is(t, lock.Do(t.Context(), store, "k", lock.Options{}, nothing), nil)
	})
}

func TestSemaphore(t *testing.T) {
	inBubble(t, func(t *testing.T, store *engine.Engine) {
		var wg sync.WaitGroup
		start := time.Now()
		for range 9 {
			wg.Go(func() {
				_ = lock.Do(t.Context(), store, "k", lock.Options{Holders: 3, Wait: lock.Forever}, func(context.Context, core.Token) error {
					time.Sleep(time.Second)
					return nil
				})
			})
		}
		if wg.Wait(); time.Since(start) != 3*time.Second {
			t.Errorf("nine seconds of work on three slots took %v", time.Since(start))
		}
	})
}

func TestLeadersTakeTurns(t *testing.T) {
	inBubble(t, func(t *testing.T, store *engine.Engine) {
		var wg sync.WaitGroup
		var leaders atomic.Int32
		ctx, stop := context.WithCancel(t.Context())
		elected := make(chan *link)
		for range 2 {
			l := &link{Leases: store}
			wg.Go(func() {
				opts := lock.Options{TTL: time.Second, Logger: slog.New(slog.DiscardHandler)}
				if err := lock.Lead(ctx, l, "k", opts, func(ctx context.Context, _ core.Token) error {
					if leaders.Add(1) > 1 {
						t.Error("two lead at once")
					}
					defer leaders.Add(-1)
					elected <- l
					<-ctx.Done()
					return nil
				}); err != nil {
					t.Error(err)
				}
			})
		}
		leader := <-elected
		for range 3 {
			leader.cut.Store(true)
			next := <-elected
			if leader.cut.Store(false); next == leader {
				t.Error("a candidate that was cut off won")
			}
			leader = next
		}
		stop()
		wg.Wait()
	})
}

// Package conformance is the one suite that every store must pass: the embedded
// engine, the network client and each back end.
package conformance

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A Store is what the engine and the client have in common.
type Store interface {
	core.Limiter
	core.Replays
	core.Questions
	core.Cache
	core.Windows
	core.Enqueuer
	core.Jobs
	core.Queues
	core.Events
	core.Revocations
	core.APIKeys
	core.Catalog
	Inspect(ctx context.Context, key string) (core.Record, error)
	Put(ctx context.Context, key string, item core.Item) error
	Usage(ctx context.Context, subject core.Subject) (core.Usage, error)
	Reset(ctx context.Context, subject core.Subject, limits ...string) error
}

// A Harness is an empty store that knows [Policies], and control over its time.
type Harness struct {
	Store

	// Advance moves the store's clock on. It need not wake those who wait.
	Advance func(time.Duration)

	// AwaitParked returns once this many calls are waiting in the store.
	AwaitParked func(calls int)
}

// Policies returns the policies that a harness must know.
func Policies() []core.Policy {
	return []core.Policy{{Name: "api", Limits: []core.Limit{
		{Name: "rate", Algorithm: core.TokenBucket, Limit: 5, Period: time.Minute},
		{Name: "user", Algorithm: core.SlidingWindow, Limit: 3, Period: time.Hour, Per: core.PerCaller},
	}}, {Name: "daily", Limits: []core.Limit{
		{Name: "quota", Limit: 5, Calendar: core.Day, TimeZone: "Asia/Tokyo"},
	}}}
}

// A Clock is a clock for a harness to give its store.
type Clock struct{ moved atomic.Int64 }

// Now returns the time.
func (c *Clock) Now() time.Time {
	return time.Date(2030, time.March, 10, 12, 0, 0, 0, time.UTC).Add(time.Duration(c.moved.Load()))
}

// Advance moves the time on.
func (c *Clock) Advance(d time.Duration) { c.moved.Add(int64(d)) }

// Run runs the suite, each test on a new harness.
func Run(t *testing.T, open func(*testing.T) Harness) {
	for _, tests := range []map[string]func(*suite){
		replayTests(), questionTests(), cacheTests(), leaseTests(), limitTests(), errorTests(),
		windowTests(), queueTests(), eventTests(), revocationTests(), apiKeyTests(), catalogTests(), waitTests(),
	} {
		for name, test := range tests {
			t.Run(name, func(t *testing.T) { test(&suite{open(t), t, t.Context()}) })
		}
	}
}

type suite struct {
	Harness
	t   *testing.T
	ctx context.Context
}

// forever is a wait that no test outlasts.
const forever = time.Hour

// is fails the test unless err matches want, which may be nil.
func (s *suite) is(err, want error) {
	s.t.Helper()
	if !errors.Is(err, want) {
		s.t.Fatalf("got the error %v, want %v", err, want)
	}
}

func equal[T comparable](s *suite, what string, got, want T) {
	s.t.Helper()
	if got != want {
		s.t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

// race makes a call from many goroutines at once, and counts its answers.
func race[T comparable](s *suite, callers int, call func() (T, error)) map[T]int {
	return start(s, callers, call)()
}

// start is race that returns at once. Its result waits for the answers.
func start[T comparable](s *suite, callers int, call func() (T, error)) func() map[T]int {
	var mu sync.Mutex
	var wg sync.WaitGroup
	answers := map[T]int{}
	for range callers {
		wg.Go(func() {
			answer, err := call()
			if err != nil && s.ctx.Err() == nil {
				s.t.Error(err)
			}
			mu.Lock()
			defer mu.Unlock()
			answers[answer]++
		})
	}
	s.t.Cleanup(wg.Wait)
	return func() map[T]int {
		wg.Wait()
		return answers
	}
}

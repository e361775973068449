package gate

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// A process that was stopped, swapped out or frozen finds checks in its sockets
// whose gateways gave up long ago. The hang-up is right behind each of them, so
// for a while after a pause a check lets its connection be read first.
const (
	pulse      = 100 * time.Millisecond
	leastPause = 400 * time.Millisecond
	catchingUp = time.Second
	hangUpWait = 10 * time.Millisecond
)

// The times are since the start of the process.
var (
	started             = time.Now()
	watchers            atomic.Int32
	lastPulse, caughtUp atomic.Int64
)

// WatchForPauses lets [Abandoned] see the pauses of this process until ctx ends.
func WatchForPauses(ctx context.Context) {
	lastPulse.Store(int64(time.Since(started)))
	watchers.Add(1)
	defer watchers.Add(-1)
	ticker := time.NewTicker(pulse)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			now := time.Since(started)
			if paused(now) {
				caughtUp.Store(int64(now + catchingUp))
			}
			lastPulse.Store(int64(now))
		}
	}
}

func paused(now time.Duration) bool { return now-time.Duration(lastPulse.Load()) > leastPause }

// resuming reports whether the process has just come out of a pause.
func resuming() bool {
	now := time.Since(started)
	return watchers.Load() > 0 && (paused(now) || int64(now) < caughtUp.Load())
}

// Abandoned reports whether the gateway that sent a check has stopped waiting
// for it. Its request has been answered without the check, and must cost nothing.
func Abandoned(ctx context.Context) bool {
	if ctx.Done() != nil && resuming() {
		timing.Sleep(ctx, hangUpWait)
	}
	return ctx.Err() != nil
}

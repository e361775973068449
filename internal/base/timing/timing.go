// Package timing rounds a duration for storage or the wire, waits for it, and
// makes it the deadline of a call.
package timing

import (
	"context"
	"time"
)

// Millis returns d in whole milliseconds, rounded up.
func Millis(d time.Duration) int64 {
	ms := d.Milliseconds()
	if d%time.Millisecond > 0 {
		ms++
	}
	return ms
}

// Within cuts a wait short enough that its answer comes before the deadline of ctx.
func Within(ctx context.Context, wait time.Duration) time.Duration {
	deadline, ok := ctx.Deadline()
	if !ok {
		return wait
	}
	left := max(time.Until(deadline), 0)
	return min(wait, left-min(left/10, 100*time.Millisecond))
}

// Sleep waits for d, and reports false if ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

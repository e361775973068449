package embedded

import (
	"sync"
	"sync/atomic"
	"time"
)

// A clock is the time that deadlines are kept in. It counts elapsed time only,
// so setting the wall clock neither expires nor prolongs anything.
//
// It starts at the wall clock, less what it lagged behind that when it stopped:
// otherwise a jump forward would take effect at the next start. It never starts
// before it stopped.
type clock struct {
	start time.Time
	base  time.Duration // the clock at start, since the Unix epoch

	source func() time.Time // nil for the system's
	wall   func() time.Time
	offset atomic.Int64 // of the wall clock, as last measured
	readAt atomic.Int64 // when that was

	mu      sync.Mutex // guards what follows, which serves an injected source
	last    time.Time
	elapsed time.Duration
}

func newClock(source, wall func() time.Time, stopped, lag int64) *clock {
	c := &clock{source: source, wall: wall}
	var now time.Time
	c.start, now = c.read()
	c.last = c.start
	c.base = max(time.Duration(now.UnixNano())-time.Duration(lag)*time.Millisecond, time.Duration(stopped)*time.Millisecond)
	return c
}

// read returns one instant twice: to measure elapsed time, and as a date.
func (c *clock) read() (instant, wall time.Time) {
	if c.source != nil {
		instant = c.source()
	} else {
		instant = time.Now()
	}
	if c.wall != nil {
		return instant, c.wall()
	}
	return instant, instant
}

func (c *clock) now() int64 { return c.precise().Milliseconds() }

func (c *clock) precise() time.Duration {
	if c.source == nil {
		return c.base + time.Since(c.start)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.source()
	c.elapsed += max(now.Sub(c.last), 0)
	c.last = now
	return c.base + c.elapsed
}

// until returns how long it is until a time of this clock.
func (c *clock) until(t int64) time.Duration {
	const farthest = never / int64(time.Millisecond)
	return time.Duration(min(t, farthest))*time.Millisecond - c.precise()
}

// skewTolerance hides the noise of reading two clocks, so that a date survives
// being turned into a deadline and back.
const skewTolerance = 20

// skew returns how far the wall clock is ahead, in milliseconds. It looks at the
// system's at most once in each.
func (c *clock) skew(now int64) int64 {
	if c.source == nil && c.wall == nil && now <= c.readAt.Load() {
		return c.offset.Load()
	}
	defer c.readAt.Store(now)
	return c.measureSkew()
}

func (c *clock) measureSkew() int64 {
	instant, wall := c.read()
	now := c.base + instant.Sub(c.start)
	if c.source != nil {
		now = c.precise()
	}
	measured, known := (time.Duration(wall.UnixNano()) - now).Milliseconds(), c.offset.Load()
	if measured-known > skewTolerance || known-measured > skewTolerance {
		c.offset.Store(measured)
		return measured
	}
	return known
}

package valkeystore

import (
	"sync/atomic"
	"time"
)

// A clock follows the store's, which in a cluster is that of the primary
// furthest ahead. It never reads this machine's wall clock.
//
// Every reply says what the time was a moment ago, which is a lower bound. The
// clock keeps the highest such bound and counts on from it, so it lags by the
// quickest trip seen, and is set back only when a survey proves it ahead.
type clock struct {
	start  time.Time
	offset atomic.Int64 // the store's microseconds at start
	fake   func() time.Time
}

func (c *clock) elapsed() int64 { return time.Since(c.start).Microseconds() }

// A reading is the clock at one instant.
type reading struct {
	elapsed int64
	micros  int64 // what tokens are made of
	millis  int64 // what operations see
}

func (c *clock) millis() int64 { return c.read().millis }

func (c *clock) read() reading {
	elapsed := c.elapsed()
	micros := c.offset.Load() + elapsed
	if c.fake != nil {
		return reading{elapsed, micros, c.fake().UnixMilli()}
	}
	return reading{elapsed, micros, micros / 1000}
}

// observe takes the time from a reply that has just arrived.
func (c *clock) observe(micros int64) {
	offset := micros - c.elapsed()
	for old := c.offset.Load(); old < offset && !c.offset.CompareAndSwap(old, offset); {
		old = c.offset.Load()
	}
}

// limit takes an upper bound of the offset.
func (c *clock) limit(offset int64) {
	if old := c.offset.Load(); old > offset {
		c.offset.CompareAndSwap(old, offset)
	}
}

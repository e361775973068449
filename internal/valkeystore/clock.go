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

// micros is the time that tokens are made of.
func (c *clock) micros() int64 { return c.offset.Load() + c.elapsed() }

// millis is the time that operations see.
func (c *clock) millis() int64 {
	if c.fake != nil {
		return c.fake().UnixMilli()
	}
	return c.micros() / 1000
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

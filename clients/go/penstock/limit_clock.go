package penstock

import (
	"sync/atomic"
	"time"
)

// A serverClock puts a deadline in the server's terms, whatever the two wall
// clocks show. It errs on the early side, which costs only a second try.
type serverClock struct{ latest atomic.Pointer[reading] }

type reading struct {
	millis   int64 // that the server reported
	received time.Time
}

func (c *serverClock) set(millis int64) { c.latest.Store(&reading{millis, time.Now()}) }

// before returns the server's time shortly before deadline. Until the server has
// told its time that is long past, so that the first answer does nothing else.
func (c *serverClock) before(deadline time.Time) int64 {
	r := c.latest.Load()
	if r == nil {
		return 1
	}
	since := deadline.Sub(r.received)
	drift, answer := since/1000, time.Until(deadline)/10
	return max(r.millis+(since-drift-answer).Milliseconds(), 1)
}

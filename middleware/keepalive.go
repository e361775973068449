package middleware

import (
	"sync"
	"time"
)

// keepAlive calls renew three times in each life, so that a lock survives a
// failed renewal, until renew returns false or stop is called. Most requests
// end before the first call, and then it costs a timer and no goroutine.
//
// stop does not wait for a call that is under way.
func keepAlive(life time.Duration, renew func() bool) (stop func()) {
	var (
		mu    sync.Mutex // guards timer
		timer *time.Timer
	)
	interval := max(life/3, time.Millisecond)

	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(interval, func() {
		began := time.Now()
		again := renew()
		mu.Lock()
		defer mu.Unlock()
		if again && timer != nil {
			timer.Reset(interval - time.Since(began))
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			timer.Stop()
			timer = nil
		}
	}
}

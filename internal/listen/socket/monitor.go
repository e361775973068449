package socket

import (
	"sync/atomic"
	"time"
)

// The runtime has one monitor thread, which preempts a goroutine that computes
// for long, and meanwhile polls the other connections. In an idle process it
// sleeps until the next timer or announced system call. With neither, one slow
// command would leave every other client unheard.
var monitorAwake atomic.Bool

// monitorInterval is the monitor's own interval for preempting and polling.
const monitorInterval = 10 * time.Millisecond

// rouseMonitor sees to it that the monitor looks again within a monitorInterval.
func rouseMonitor() {
	if !monitorAwake.Load() && !monitorAwake.Swap(true) {
		time.AfterFunc(monitorInterval, func() { monitorAwake.Store(false) })
		announce()
	}
}

package memory

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

const (
	interval = 250 * time.Millisecond

	// outsideRuntime is about what the program's code takes, which the runtime's
	// limit does not count.
	outsideRuntime = 24 << 20

	// leastHeadroom is the garbage that may always gather between two collections.
	leastHeadroom = 16 << 20

	// leastGCPercent bounds the garbage beside a large store. The usual 100 would
	// double what each key takes.
	leastGCPercent = 40

	// loadingGCPercent makes collections rare while a store loads, when nearly
	// all that is allocated stays.
	loadingGCPercent = 400

	// leastRelease is the least fall in the store's size that is worth a collection.
	leastRelease = 8 << 20
)

// A Governor keeps the process within about twice a store's limit, and hands
// memory back to the system when the store has shrunk. It changes the runtime's
// settings, so it is for programs, never for the embedded engine.
type Governor struct {
	target int64 // zero leaves the runtime's limit alone
	stop   chan struct{}
	work   sync.WaitGroup
	paces  bool // it sets the collector's percentage
}

// Govern starts a governor for a store that is about to be opened with this
// limit. GOMEMLIMIT and GOGC, if set, stand.
func Govern(limit int64) *Governor {
	g := &Governor{stop: make(chan struct{})}
	if g.paces = os.Getenv("GOGC") == ""; g.paces {
		debug.SetGCPercent(loadingGCPercent)
	}
	if limit > 0 && os.Getenv("GOMEMLIMIT") == "" {
		g.target = max(2*min(limit, 1<<60)-outsideRuntime, 1)
		g.setLimit()
		g.every(g.setLimit)
	}
	return g
}

// Watch follows the open store, and gives memory back after used, its size, has
// fallen. The runtime would take minutes, since an idle process does not collect.
func (g *Governor) Watch(used func() int64) {
	if g.paces {
		pace()
		g.every(pace)
	}
	var t trend
	g.every(func() {
		if t.shrunk(used()) {
			debug.FreeOSMemory()
		}
	})
}

// Close ends the governor's work.
func (g *Governor) Close() {
	close(g.stop)
	g.work.Wait()
	if g.paces {
		debug.SetGCPercent(100)
	}
}

// pace lets at least leastHeadroom of garbage gather. A small heap would
// otherwise be collected every few hundred requests.
func pace() {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(gcPercent(int64(live[0].Value.Uint64())))
}

func gcPercent(live int64) int {
	const leastHeap = 4 << 20 // the runtime's, which it also scales by the percentage
	return int(max(leastGCPercent, 100*leastHeadroom/max(live, leastHeap)))
}

func (g *Governor) every(step func()) {
	g.work.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				step()
			case <-g.stop:
				return
			}
		}
	})
}

// setLimit gives way when what is in use nears the target, as with very many
// connections or a directory larger than the limit. Collecting all the time
// would then free nothing, and take half of the processors.
func (g *Governor) setLimit() {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
		{Name: "/memory/classes/metadata/other:bytes"},
		{Name: "/memory/classes/metadata/mspan/inuse:bytes"},
		{Name: "/memory/classes/other:bytes"},
	}
	metrics.Read(samples)
	var needed int64
	for _, sample := range samples {
		if sample.Value.Kind() == metrics.KindUint64 {
			needed += int64(sample.Value.Uint64())
		}
	}
	debug.SetMemoryLimit(max(g.target, needed+max(needed/4, leastHeadroom)))
}

// A trend follows the size of a store.
type trend struct{ peak, last int64 }

// shrunk reports that the size is half of its peak or less, and no longer changes fast.
func (t *trend) shrunk(size int64) bool {
	settled := max(t.last-size, size-t.last) < leastRelease/8
	t.peak, t.last = max(t.peak, size), size
	if !settled || size > t.peak/2 || t.peak-size < leastRelease {
		return false
	}
	t.peak = size
	return true
}

package penstock

import (
	"slices"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
)

const (
	maxBacklog    = 32 << 20 // bytes that may wait for one subscriber, as on the server
	eventOverhead = 64       // so that empty events count
)

// An inbox holds the events that a subscriber has not taken yet. The connection
// never waits for the subscriber: a backlog that grows too large is replaced
// with the marker of a gap.
type inbox struct {
	news chan struct{}

	mu     sync.Mutex
	events []core.Event
	size   int
	paused bool
	shown  int // while paused, how many of the events came before
}

func newInbox() *inbox { return &inbox{news: make(chan struct{}, 1)} }

func sizeOf(e core.Event) int {
	return eventOverhead + len(e.Channel) + len(e.Pattern) + len(e.Payload)
}

func (in *inbox) put(e core.Event) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.size+sizeOf(e) > maxBacklog {
		in.events, in.size, in.shown = nil, 0, 0
		in.insert(0, core.Event{Missed: true})
	}
	in.insert(len(in.events), e)
}

func (in *inbox) insert(at int, e core.Event) {
	in.events, in.size = slices.Insert(in.events, at, e), in.size+sizeOf(e)
	in.notify()
}

func (in *inbox) notify() {
	select {
	case in.news <- struct{}{}:
	default:
	}
}

// pause holds back the events that arrive from now on.
func (in *inbox) pause() {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.paused {
		in.paused, in.shown = true, len(in.events)
	}
}

// resume lets them through, after a marker if there was a gap.
func (in *inbox) resume(gap bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.paused = false; gap {
		in.insert(in.shown, core.Event{Missed: true})
	}
	in.notify()
}

func (in *inbox) take() (core.Event, bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.events) == 0 || in.paused && in.shown == 0 {
		return core.Event{}, false
	}
	e := in.events[0]
	in.events[0], in.events = core.Event{}, in.events[1:]
	in.size, in.shown = in.size-sizeOf(e), max(in.shown-1, 0)
	return e, true
}

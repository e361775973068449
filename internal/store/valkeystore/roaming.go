package valkeystore

import (
	"slices"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A roaming is the share of recent writes to counters that followed another
// node's. Behind a load balancer that ignores tenants it is most of them. A copy
// is then usually stale, and a commit that loses costs Valkey several times what
// a plain read does. So the node reads counters first, and keeps no copies of them.
type roaming float64

const (
	roamingMemory = 256 // writes
	roamingEnough = 1.0 / 3
)

func (r *roaming) high() bool { return *r > roamingEnough }

// note counts a write.
func (r *roaming) note(foreign bool) {
	if *r -= *r / roamingMemory; foreign {
		*r += 1.0 / roamingMemory
	}
}

// mayRoam reports whether the run charged c just once. A busier counter has its
// own ways; see [cell.contested].
func (c *cell) mayRoam() bool { return c.dirty() && c.value.Kind == backend.Counter && c.jobs == 1 }

// doubts reports whether b's first draft is not worth sending.
func (s *scheduler) doubts(b *batch) bool {
	return b.steps == 0 && s.roaming.high() && b.inOneSlot() && slices.ContainsFunc(b.cells, (*cell).mayRoam)
}

// track takes note of a cell whose batch has ended.
func (s *scheduler) track(c *cell) {
	if !c.mayRoam() {
		return
	}
	if s.roaming.note(c.foreign); s.roaming.high() && c.next == nil {
		c.content = ""
	}
}

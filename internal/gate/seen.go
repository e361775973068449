package gate

import (
	"slices"
	"strings"
	"sync"

	"github.com/penstock-gateway/penstock/engine/core"
)

const maxSeenTenants = 10_000

// seen remembers the limits that the store last reported for each tenant. That
// is all a process knows of a policy that lives on the server.
type seen struct {
	mu      sync.RWMutex // guards tenants; its slices are replaced, never changed
	tenants map[string][]core.Status
}

func (s *seen) note(tenant string, d core.Decision) {
	s.mu.RLock()
	known := s.tenants[tenant]
	s.mu.RUnlock()
	if slices.EqualFunc(known, d.Limits, covers) {
		return
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tenants == nil || len(s.tenants) >= maxSeenTenants {
		s.tenants = make(map[string][]core.Status) // active tenants are back with their next request
	}
	s.tenants[strings.Clone(tenant)] = slices.Clone(d.Limits)
}

// covers reports whether latest says nothing new. A status does not give a
// bucket's burst, so the most that was ever seen remaining stands in for it.
func covers(known, latest core.Status) bool {
	return known.Name == latest.Name && known.Algorithm == latest.Algorithm && known.Limit == latest.Limit &&
		known.Period == latest.Period && known.Unit == latest.Unit && known.Remaining >= latest.Remaining
}

// limits returns the subject's limits as far as they are known. A status does
// not say who shares a limit either, so each caller gets its own: to admit too
// many in an outage is better than to refuse wrongly.
func (s *seen) limits(subject core.Subject) []core.Limit {
	s.mu.RLock()
	known := s.tenants[subject.Tenant]
	s.mu.RUnlock()

	limits := make([]core.Limit, len(known))
	for i, status := range known {
		limits[i] = core.Limit{
			Name: status.Name, Algorithm: status.Algorithm, Limit: status.Limit,
			Period: status.Period, Unit: status.Unit, Per: core.PerCaller,
		}
		if status.Algorithm == core.TokenBucket {
			limits[i].Burst = max(status.Limit, status.Remaining+1)
		}
	}
	return limits
}

// Package share holds the rule by which both back ends divide their room: values
// are sorted into pools and by owner, and nobody may hold more than four times
// the room that is still free.
package share

import (
	"bytes"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A Pool is the room for one kind of state.
type Pool uint8

// The pools.
const (
	Records Pool = iota
	Revocations
	Leases
	Jobs
	Keys
	Counters
	Cache

	Pools = iota // how many there are
)

var poolNames = [Pools]struct{ label, plural string }{
	Records:     {"records", "idempotency records"},
	Revocations: {"revocations", "revocations"},
	Leases:      {"leases", "leases"},
	Jobs:        {"jobs", "jobs"},
	Keys:        {"keys", "plain keys"},
	Counters:    {"counters", "counters"},
	Cache:       {"cache", "cache entries"},
}

// String returns the pool's name in metrics and logs.
func (p Pool) String() string { return poolNames[p].label }

// Contents returns what the pool holds, for an error message.
func (p Pool) Contents() string { return poolNames[p].plural }

// prefixes sort the state that Penstock keeps in Redis's own types.
var prefixes = [...]struct {
	start []byte
	pool  Pool
}{
	{[]byte("blacklist:"), Revocations},
	{[]byte("blacklist-subject:"), Revocations},
	{[]byte("penstock:keyring:"), Revocations},
	{[]byte("penstock:schedule:"), Leases},
	{[]byte("penstock:jobs:"), Jobs},
	{[]byte("penstock:queues"), Jobs},
}

// PoolOf returns the pool of a value.
func PoolOf(key []byte, kind backend.Kind) Pool {
	switch kind {
	case backend.Counter:
		return Counters
	case backend.Cached:
		return Cache
	case backend.Record, backend.Once:
		return Records
	case backend.Lease, backend.Semaphore:
		return Leases
	}
	for i := range prefixes {
		if p := &prefixes[i]; len(key) > 0 && key[0] == p.start[0] && bytes.HasPrefix(key, p.start) {
			return p.pool
		}
	}
	return Keys
}

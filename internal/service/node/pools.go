package node

import (
	"slices"

	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/base/stats"
)

// Pools returns the room in the store, and that for this process's requests in
// flight. A process without a store of its own has a nil node.
func (n *Node) Pools() []stats.Pool {
	if n == nil {
		return inflight.Pools()
	}
	return slices.Concat(n.Backend.Stats().Pools, inflight.Pools())
}

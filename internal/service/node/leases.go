package node

import "github.com/penstock-gateway/penstock/internal/store/embedded"

// OutwaitLeases returns when the read leases that near caches have now are over.
// Only the embedded back end grants any.
func (n *Node) OutwaitLeases() {
	if keys, ok := n.Backend.(*embedded.Keyspace); ok {
		keys.OutwaitLeases()
	}
}

// Package metrics reads the figures of a node, and offers them to Prometheus.
package metrics

import (
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/service/usage"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Figures are all that a node counts, over all its namespaces.
type Figures struct {
	stats.Totals
	Checks   usage.Counts            // of policies and of single limits
	Policies map[string]usage.Counts // of the catalog only, as callers choose the names of inline ones
	Store    *backend.Stats          // nil unless the keys are in this process
	Healthy  bool
}

// Read returns the current figures of n.
func Read(n *node.Node) Figures {
	f := Figures{
		Totals: n.Stats.Totals(), Checks: n.Usage.Sum(),
		Policies: map[string]usage.Counts{}, Healthy: n.Backend.Health() == nil,
	}
	f.Checks.Add(usage.Counts{Allowed: f.Events[stats.LimitAllowed], Refused: f.Events[stats.LimitRefused]})
	catalog := n.Catalog.View()
	for _, total := range n.Usage.Totals() {
		if catalog.Policy(total.Policy) != nil {
			total.Add(f.Policies[total.Policy])
			f.Policies[total.Policy] = total.Counts
		}
	}
	if store := n.Backend.Stats(); store.Local {
		store.Parked += n.Policies.Following()
		f.Store = &store
	}
	return f
}

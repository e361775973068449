package usage

import (
	"cmp"
	"maps"
	"slices"
)

// A Total is the checks of one policy since the recorder was opened.
type Total struct {
	Namespace, Policy string
	Counts
}

// Totals returns the total of each policy, in the order of namespace and name.
func (r *Recorder) Totals() []Total {
	r.totaling.Lock()
	sums := maps.Clone(r.totals)
	r.eachGroup(func(g *group) { addToTotals(sums, g) })
	r.totaling.Unlock()

	totals := make([]Total, 0, len(sums))
	for key, counts := range sums {
		totals = append(totals, Total{key.namespace, key.policy, counts})
	}
	slices.SortFunc(totals, func(a, b Total) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Policy, b.Policy))
	})
	return totals
}

func addToTotals(totals map[policyID]Counts, g *group) {
	if sum, known := totals[g.policyID]; known || len(totals) < MaxPolicies {
		sum.Add(g.whole)
		totals[g.policyID] = sum
	}
}

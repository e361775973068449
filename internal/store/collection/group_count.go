package collection

import "sort"

// NotDue returns how many of the entries in [Group.Lag] are still held at now.
func (g *Group) NotDue(now int64) int {
	return g.held.Len() - sort.Search(g.held.Len(), func(i int) bool {
		entry, _ := g.held.GetAt(i)
		return entry.Due > now
	})
}

package embedded

import (
	"context"

	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// FindRecords implements [backend.RecordIndex].
func (n *Namespace) FindRecords(ctx context.Context, db int, q backend.RecordQuery) ([]string, error) {
	found := backend.FirstKeys{Most: q.Most}
	err := n.Each(ctx, db, func(key []byte, v backend.Value) bool {
		if v.Kind == backend.Record && (!q.Open || replay.IsOpen(v.Data)) && q.Selects(string(key)) {
			found.Add(string(key))
		}
		return true
	})
	return found.Keys, err
}

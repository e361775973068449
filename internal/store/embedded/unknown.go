package embedded

import (
	"context"

	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// noteHeld keeps t.held in step with a value that is or replaces a record.
func (t *table) noteHeld(hash uint64, v backend.Value) {
	if v.Kind == backend.Record && replay.IsOpen(v.Data) {
		r, _ := replay.Decode(v.Data, v.Expires) // whoever reads the value reports a fault in it
		if from, held := r.UnknownFrom(); held {
			if t.held == nil {
				t.held = make(map[uint64]int64)
			}
			t.held[hash] = from
			t.mostHeld.note(len(t.held))
			return
		}
	}
	delete(t.held, hash)
}

// UnknownOutcomes implements [backend.Backend].
func (k *Keyspace) UnknownOutcomes(context.Context) (count int64, _ error) {
	now := k.clock.now()
	for _, n := range k.spaces() {
		for s := range n.each(allShards) {
			count += s.unknownOutcomes(now)
		}
	}
	return count, nil
}

func (s *shard) unknownOutcomes(now int64) (count int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tables {
		if t == nil {
			continue
		}
		for _, from := range t.held {
			if from <= now {
				count++
			}
		}
	}
	return count
}

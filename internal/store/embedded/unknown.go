package embedded

import (
	"context"

	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A heldRecord is an idempotency record whose outcome is or may become unknown.
type heldRecord struct {
	unknownFrom int64

	key, resolver string // empty unless it has a resolver
	askFrom       int64
}

// noteHeld keeps t.held in step with a value that is or replaces a record.
func (t *table) noteHeld(hash uint64, key []byte, v backend.Value) {
	if v.Kind == backend.Record && replay.IsOpen(v.Data) {
		r, _ := replay.Decode(v.Data, v.Expires) // whoever reads the value reports a fault in it
		if from, held := r.UnknownFrom(); held {
			if t.held == nil {
				t.held = make(map[uint64]heldRecord)
			}
			h := heldRecord{unknownFrom: from}
			if len(r.Resolver) > 0 {
				h.key, h.resolver, h.askFrom = string(key), string(r.Resolver), r.AskFrom()
			}
			t.held[hash] = h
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
		for _, h := range t.held {
			if h.unknownFrom <= now {
				count++
			}
		}
	}
	return count
}

// DueQuestions implements [backend.Namespace].
func (n *Namespace) DueQuestions(_ context.Context, db int, resolver string, most int) (keys [][]byte, _ error) {
	now := n.keyspace.clock.now()
	for s := range n.each(allShards) {
		s.mu.Lock()
		if t := s.tables[db]; t != nil {
			for _, h := range t.held {
				if h.resolver == resolver && h.askFrom <= now && len(keys) < most {
					keys = append(keys, []byte(h.key))
				}
			}
		}
		s.mu.Unlock()
	}
	return keys, nil
}

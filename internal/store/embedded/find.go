package embedded

import (
	"context"
	"errors"
	"unsafe"

	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// FindRecords implements [backend.RecordIndex]. Records move from memory to disk,
// so it looks in that order.
func (n *Namespace) FindRecords(ctx context.Context, db int, q backend.RecordQuery) ([]string, error) {
	found := search{q, backend.FirstKeys{Most: q.Most}}
	for i := range shardCount {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		n.findInShard(&n.shards[i], db, &found)
	}
	if q.Open || !n.keyspace.onDisk() {
		return found.Keys, nil
	}
	err := n.viewArchive(db, func(view *archive.View, s archive.Selection) error {
		if q.ClientKey != "" {
			return view.KeysOfClient(s, []byte(q.ClientKey), found.offer)
		}
		left := q.Most
		return view.Keys(s, []byte(q.Prefix), []byte(q.After+"\x00"), func(key []byte) bool {
			found.offer(key)
			left--
			return left > 0
		})
	})
	return found.Keys, n.keyspace.unreadable(err)
}

// viewArchive lets read see the records on disk that count in a database.
func (n *Namespace) viewArchive(db int, read func(*archive.View, archive.Selection) error) error {
	view, err := n.keyspace.archive.View()
	if err != nil {
		return err
	}
	s := archive.Selection{Space: n.database(db), Floor: n.floors[db].Load(), Now: n.keyspace.clock.now()}
	return errors.Join(read(view, s), view.Close())
}

func (n *Namespace) findInShard(s *shard, db int, found *search) {
	const steps = 16 * pageSize
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables[db]
	if t == nil {
		return
	}
	holdsAny := func() bool {
		return t.usage.bytes[share.Records] > 0 || !found.query.Open && t.usage.bytes[recentBytes] > 0
	}
	for pos := t.count - 1; pos >= 0 && holdsAny(); pos = min(pos, t.count) - 1 {
		if e := t.at(pos); e.kind == backend.Record {
			if key, data := e.split(); !found.query.Open || replay.IsOpen(data) {
				found.offer(key)
			}
		}
		if pos%steps == 0 {
			s.mu.Unlock()
			s.mu.Lock() // others have had their turn
		}
	}
}

// A search gathers the least keys that a query selects.
type search struct {
	query backend.RecordQuery
	backend.FirstKeys
}

func (s *search) offer(key []byte) {
	passed := len(s.Keys) == s.Most && string(key) >= s.Keys[s.Most-1]
	if !passed && s.query.Selects(unsafe.String(unsafe.SliceData(key), len(key))) {
		s.Add(string(key))
	}
}

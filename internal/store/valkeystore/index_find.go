package valkeystore

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// FindRecords implements [backend.RecordIndex].
func (n *namespace) FindRecords(ctx context.Context, db int, q backend.RecordQuery) ([]string, error) {
	s, prefix, found := n.store, string(n.appendPrefix(nil, db)), backend.FirstKeys{Most: q.Most}
	complete, err := s.indexComplete(ctx)
	if err != nil {
		return nil, err
	}
	if !complete {
		err := n.Each(ctx, db, func(key []byte, v backend.Value) bool {
			if v.Kind == backend.Record && (!q.Open || isOpen(v)) && q.Selects(string(key)) {
				found.Add(string(key))
			}
			return true
		})
		return found.Keys, err
	}

	// A record is filed before it leaves the open hash, so in this order none slips through.
	open, err := s.openAttempts(ctx)
	for a := range open {
		if key, ok := strings.CutPrefix(a.name, prefix); ok && q.Selects(key) {
			found.Add(key)
		}
	}
	if err == nil && !q.Open {
		err = s.findFiled(ctx, memberPrefix(prefix[len(s.prefix):], q.ClientKey), q, &found)
	}
	return found.Keys, err
}

// findFiled adds the first keys of each bucket whose members start with head.
func (s *Store) findFiled(ctx context.Context, head string, q backend.RecordQuery, found *backend.FirstKeys) error {
	const bucketsAtOnce = 16
	from := "(" + head + q.After
	if q.Prefix > q.After {
		from = "[" + head + q.Prefix
	}
	live, err := s.buckets(ctx, strconv.FormatInt(s.clock.millis(), 10), "+inf")
	for some := range slices.Chunk(live, bucketsAtOnce) {
		to := successor(head + q.Prefix)
		if len(found.Keys) == q.Most {
			to = head + found.Keys[q.Most-1]
		}
		calls := make([]scriptCall, len(some))
		for i, id := range some {
			calls[i] = command("ZRANGEBYLEX", s.prefix+bucketKey+id, from, "("+to, "LIMIT", "0", strconv.Itoa(q.Most))
		}
		if err := s.runAll(ctx, calls); err != nil {
			return err
		}
		for _, c := range calls {
			members, err := c.reply.AsStrSlice()
			if err != nil {
				return err
			}
			for _, member := range members {
				found.Add(member[len(head):])
			}
		}
	}
	return err
}

// successor returns the least string above all that start with prefix, which is not all 0xff.
func successor(prefix string) string {
	b := []byte(prefix)
	for b[len(b)-1] == 0xff {
		b = b[:len(b)-1]
	}
	b[len(b)-1]++
	return string(b)
}

// openAttempts returns the open hash: when each attempt entered, in microseconds.
func (s *Store) openAttempts(ctx context.Context) (map[attempt]int64, error) {
	open := map[attempt]int64{}
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		calls := []scriptCall{command("HSCAN", s.prefix+openKey, strconv.FormatUint(cursor, 10), "COUNT", strconv.Itoa(scanCount))}
		if err := s.runAll(ctx, calls); err != nil {
			return nil, err
		}
		page, err := calls[0].reply.AsScanEntry()
		if err != nil {
			return nil, err
		}
		for pair := range slices.Chunk(page.Elements, 2) {
			open[parseAttempt(pair[0])], _ = strconv.ParseInt(pair[1], 10, 64)
		}
		cursor = page.Cursor
	}
	return open, nil
}

// indexComplete reports whether some node has walked the store into the index.
// A small store gives this node's first walk time to end, and so to add what
// nodes without an index have written since.
func (s *Store) indexComplete(ctx context.Context) (bool, error) {
	select {
	case <-s.open.walked:
	case <-time.After(briefWalk - time.Since(s.clock.start)):
	case <-ctx.Done():
		return false, ctx.Err()
	}
	if s.open.indexed.Load() {
		return true, nil
	}
	calls := []scriptCall{command("EXISTS", s.prefix+completeKey)}
	if err := s.runAll(ctx, calls); err != nil {
		return false, err
	}
	return calls[0].reply.AsBool()
}

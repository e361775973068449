package valkeystore

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// A walk adds to the index what it lacks: the records of a release that kept none,
// and entries lost in a failover. Between two walks a node rests for walkRest times
// as long as the last took, and at least for minWalkGap. Unless it knows of a missed
// entry, it also waits for a gap that doubles, so it keeps up with a rolling upgrade.
const (
	walkRest   = 50
	minWalkGap = time.Minute
	maxWalkGap = time.Hour
	walkRetry  = 5 * time.Second

	// briefWalk is how long a search waits for a node's first walk. A store whose
	// walk takes longer gets a mark, so that nodes which start later need not finish theirs.
	briefWalk = 2 * time.Second
	markLife  = 7 * 24 * time.Hour
)

func (s *Store) keepWalking() {
	first := sync.OnceFunc(func() { close(s.open.walked) })
	for gap := time.Duration(0); ; {
		start := time.Now()
		indexed, err := s.walk(s.ctx)
		if err != nil {
			if !timing.Sleep(s.ctx, walkRetry) {
				return
			}
			s.logger.Warn("looking for idempotency records again", "error", err)
			continue
		}
		if indexed {
			s.open.indexed.Store(true)
		} else {
			signal(s.open.missed)
		}
		first()
		if !timing.Sleep(s.ctx, max(minWalkGap, walkRest*time.Since(start))) {
			return
		}
		select {
		case <-s.open.missed:
		case <-time.After(gap):
			gap = min(2*gap+minWalkGap, maxWalkGap)
		case <-s.ctx.Done():
			return
		}
	}
}

// walk reads the records of every namespace, and reports whether the index took
// them all. A full Valkey takes none, but its unknown outcomes are still counted.
func (s *Store) walk(ctx context.Context) (indexed bool, err error) {
	indexed = true
	start, found := time.Now(), false
	for _, srv := range s.topology.primaries() {
		for cursor, more := uint64(0), true; more; more = cursor != 0 {
			var open []string
			var closed filing
			if open, closed, cursor, err = s.readPage(ctx, srv, cursor); err != nil {
				return false, err
			}
			reviews, err := s.review(ctx, open)
			if err != nil {
				return false, err
			}
			found = found || len(open)+len(closed.buckets) > 0
			var attempts []attempt
			for name, r := range reviews {
				if closed.file(name, r.listing); r.open {
					attempts = append(attempts, attempt{name, r.attempt})
				}
			}
			indexed = indexed && s.apply(ctx, closed) == nil && (attempts == nil || s.runAll(ctx, []scriptCall{s.enterCall(attempts)}) == nil)
		}
	}
	if indexed && found && time.Since(start) > briefWalk/2 {
		mark := command("SET", s.prefix+completeKey, "", "PX", strconv.FormatInt(markLife.Milliseconds(), 10))
		indexed = s.runAll(ctx, []scriptCall{mark}) == nil
	}
	return indexed, nil
}

// readPage returns the records on one page of a primary's keys. It reads only the
// start of each cell, since a result may have megabytes.
func (s *Store) readPage(ctx context.Context, srv *server, cursor uint64) (open []string, closed filing, next uint64, err error) {
	const enough = headerSize + 64 // for the fields of a state and a byte of its data
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	client, err := srv.connect()
	if err != nil {
		return nil, closed, 0, err
	}
	page, err := srv.do(ctx, "SCAN", strconv.FormatUint(cursor, 10), "MATCH", s.prefix+":*", "COUNT", strconv.Itoa(scanCount)).AsScanEntry()
	if err != nil {
		return nil, closed, 0, err
	}
	cells := slices.DeleteFunc(page.Elements, func(name string) bool {
		_, key := s.split(name)
		return key == ""
	})
	reads := make(valkey.Commands, len(cells))
	for i, name := range cells {
		reads[i] = client.B().Arbitrary("GETRANGE", name, "0", strconv.Itoa(enough)).Build()
	}
	for i, read := range client.DoMulti(ctx, reads...) {
		if err := read.NonValkeyError(); err != nil {
			return nil, closed, 0, err
		}
		start, _ := read.ToString() // empty if the cell has moved to another primary
		if st, _ := decode(start); isOpen(st.value) {
			open = append(open, cells[i])
		} else if st.value.Kind == backend.Record {
			closed.file(cells[i], listing{written: st.time, expires: st.value.Expires})
		}
	}
	return open, closed, page.Cursor, nil
}

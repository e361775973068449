package txtable

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// The sizes of batches, as in statements.sql.
const (
	writeBatch   = 1000
	publishBatch = 64
)

// maintain does the background work of a mirror. It reports only the first of a run of failures.
func (m *Mirror) maintain() {
	failing := false
	for open := m.retries.Open(); timing.Sleep(open, time.Second); {
		err := cmp.Or(m.catchUp(), m.sweep())
		if err != nil && !failing && !errors.Is(err, ErrNoConnection) { // as after the pool is closed
			m.report(err)
		}
		failing = err != nil
	}
}

func (m *Mirror) run(name string, each func(Scanner) error, args ...any) error {
	ctx, cancel := context.WithTimeout(context.Background(), m.timeout)
	defer cancel()
	return m.table.run(ctx, name, each, args...)
}

// catchUp publishes the rows that a crash or an outage has kept from the store.
func (m *Mirror) catchUp() error {
	for more := true; ; {
		if err := m.mark(); err != nil || !more || m.silent.Load() {
			return err
		}
		var rows []committed
		err := m.run("unpublished", func(from Scanner) error {
			row, err := scanRow(from)
			rows = append(rows, committed{Row: row})
			return err
		}, m.table.service)
		if err == nil {
			err = m.publishAll(rows)
		}
		if err != nil {
			return err
		}
		more = len(rows) == publishBatch
	}
}

// mark notes in the table what has been published. A row that it misses is published again.
func (m *Mirror) mark() error {
	m.mu.Lock()
	keys := m.published
	m.published = nil
	m.mu.Unlock()
	for batch := range slices.Chunk(keys, writeBatch) {
		var ids []byte
		for _, key := range batch {
			ids = hex.AppendEncode(append(ids, `,\x`...), m.table.id(key))
		}
		if err := m.run("mark", nil, string(ids[1:])); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mirror) sweep() error {
	for {
		var removed int
		err := m.run("sweep", func(row Scanner) error { return row.Scan(&removed) })
		if err != nil || removed < writeBatch {
			return err
		}
	}
}

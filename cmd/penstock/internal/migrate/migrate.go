// Package migrate copies a data directory into a shared back end.
package migrate

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/rules/fill"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/service/queue"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/journal"
)

const (
	// maxTokenWait is how long to wait for the target's clock to pass the tokens.
	maxTokenWait = time.Minute

	// Bounds on the keys that are copied together.
	chunkKeys  = 1000
	chunkBytes = 16 << 20
)

// Options say what to copy.
type Options struct {
	Dir    string
	Logger *slog.Logger

	// SkipCollections lets the copy go ahead without collections.
	SkipCollections bool

	// ResetTokens lets it go ahead although the target's fencing tokens will be lower.
	ResetTokens bool
}

// A Report says what became of the keys.
type Report struct {
	Copied      int
	Present     int // the target had them already, and keeps its own
	Collections int // left behind
	Jobs        queue.Moved

	// Skew is how far the directory's clock is ahead of the target's. Deadlines
	// are copied as they are, so each comes that much later.
	Skew time.Duration
}

// Run opens the directory as a server would and copies what is live in it. It
// overwrites nothing, so a copy that was cut short can be run again.
func Run(ctx context.Context, target backend.Shared, opts Options) (report Report, err error) {
	if files, err := os.ReadDir(opts.Dir); err != nil {
		return report, err
	} else if !slices.ContainsFunc(files, isJournal) {
		return report, fmt.Errorf("%s is not a data directory", opts.Dir)
	}
	source, err := embedded.Open(embedded.Options{Dir: journal.OSDir(opts.Dir), Resume: ops.Resume, Logger: opts.Logger, Unmoved: true})
	if err != nil {
		return report, err
	}
	defer source.Close()

	m := migration{source: source, target: target}
	if err := m.countCollections(ctx); err != nil {
		return m.Report, err
	}
	if m.Collections > 0 && !opts.SkipCollections {
		return m.Report, fmt.Errorf("%d Redis collections cannot be copied: "+
			"remove them, or pass --skip-collections to leave them behind", m.Collections)
	}
	if err := m.awaitTokens(ctx, opts.ResetTokens); err != nil {
		return m.Report, err
	}
	err = m.eachDatabase(func(name string, db int) error {
		if db == 0 {
			if err := queue.Move(ctx, source.Namespace(name), target.Namespace(name), &m.Jobs); err != nil {
				return fmt.Errorf("namespace %q: %w", name, err)
			}
		}
		return m.copy(ctx, name, db)
	})
	return m.Report, err
}

func isJournal(file os.DirEntry) bool {
	return slices.Contains([]string{".log", ".snapshot"}, filepath.Ext(file.Name()))
}

type migration struct {
	Report
	source *embedded.Keyspace
	target backend.Shared
}

func (m *migration) eachDatabase(visit func(namespace string, db int) error) error {
	for _, name := range m.source.Names() {
		for db := range backend.Databases {
			if err := visit(name, db); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *migration) countCollections(ctx context.Context) error {
	return m.eachDatabase(func(name string, db int) error {
		return m.source.Namespace(name).Each(ctx, db, func(key []byte, v backend.Value) bool {
			if v.Kind.IsCollection() && !isQueue(db, key) {
				m.Collections++
			}
			return true
		})
	})
}

func isQueue(db int, key []byte) bool { return db == 0 && queue.Owns(key) }

// awaitTokens returns once the target's tokens, which are its time in
// microseconds, are past every one that the directory gave out.
func (m *migration) awaitTokens(ctx context.Context, mayReset bool) error {
	var last core.Token
	err := backend.Run(ctx, m.source.Namespace(backend.SystemNamespace), 0, nil, backend.OpFunc(func(tx backend.Tx) error {
		last, m.Skew = tx.Token(), time.UnixMilli(tx.Now()).Sub(m.target.Now())
		return nil
	}))
	if err != nil {
		return err
	}
	safe := time.UnixMicro(int64(last))
	wait := safe.Sub(m.target.Now())
	if wait > maxTokenWait && mayReset {
		return nil
	} else if wait > maxTokenWait {
		return fmt.Errorf("fencing tokens would go back: those of the directory are ahead of Valkey's clock until %s; "+
			"pass --reset-tokens if nothing outside Penstock compares them", safe.UTC().Format(time.RFC3339))
	}
	timing.Sleep(ctx, wait)
	return ctx.Err()
}

func (m *migration) copy(ctx context.Context, name string, db int) error {
	target := m.target.Namespace(name).(backend.Remote)
	var tasks []backend.Task
	var size int
	var failure error
	send := func() bool {
		target.UpdateEach(ctx, db, tasks)
		for _, task := range tasks {
			switch {
			case task.Err != nil:
				failure = fmt.Errorf("namespace %q, key %.100q: %w", name, task.Keys[0], task.Err)
			case task.Op.(*entry).present:
				m.Present++
			default:
				m.Copied++
			}
		}
		tasks, size = nil, 0
		return failure == nil
	}
	err := m.source.Space(name).EachWith(ctx, db, embedded.OnDisk{Wanted: true}, func(key []byte, v backend.Value) bool {
		if v.Kind.IsCollection() || isQueue(db, key) {
			return true
		}
		e := &entry{key: bytes.Clone(key), value: v}
		e.value.Data = bytes.Clone(v.Data)
		tasks, size = append(tasks, backend.Task{Keys: [][]byte{e.key}, Op: e}), size+len(v.Data)
		return len(tasks) < chunkKeys && size < chunkBytes || send()
	})
	if err != nil || failure == nil && send() {
		return err
	}
	return failure
}

// An entry is the operation that stores one key.
type entry struct {
	key     []byte
	value   backend.Value
	present bool
}

func (e *entry) Run(tx backend.Tx) error {
	if e.present = tx.Get(e.key).Kind != backend.None; e.present {
		return nil
	}
	v := e.value
	if v.Kind == backend.Cached {
		// The stamps stay behind. It is newer than all of them, or it would not be live.
		item, err := fill.Decode(v.Data)
		if err != nil {
			return err
		}
		item.Born = tx.Token()
		v.Data = item.Append(tx.Scratch())
	}
	tx.Put(e.key, v, backend.Synced)
	return nil
}

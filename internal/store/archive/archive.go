// Package archive keeps completed idempotency records on disk, in Pebble.
//
// Records arrive in numbered batches. A batch is cut into runs of records that
// expire at about the same time. Each run is one table, which is written once and
// dropped whole, so only the small index from keys to records is ever compacted.
// Every change is one atomic ingestion of tables: Pebble's own log is not used.
//
// One goroutine at a time may change an archive, while any number read it.
package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// A Space is one database of a namespace.
type Space struct {
	Namespace string
	DB        int
}

// A Record is a completed idempotency record.
type Record struct {
	Space
	Key, Data []byte
	Expires   int64    // zero means never
	At        Location // set by the archive
}

// Options configure an archive.
type Options struct {
	Logger   *slog.Logger
	ReadOnly bool

	// Memory bounds the cache of blocks and, separately, the filter of keys. Zero
	// means no bound.
	Memory int64

	// Ledger, if set, is kept at what each owner's records take on disk.
	Ledger *share.Ledger

	// The last batch must lie between these, or files were lost or swapped.
	Least, Most uint64
}

// An Archive creates no file until it gets its first batch.
type Archive struct {
	dir  journal.Dir
	opts Options

	using  sync.RWMutex // read-held while engine is in use; never waited for but to close
	engine *engine      // nil while there is no database
	closed bool

	committing sync.RWMutex // held while the database is ahead of contents
	contents   atomic.Pointer[contents]
	size       atomic.Int64
	filter     filter

	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup
}

// Open opens the archive in dir, which the caller has locked. It changes no file
// before it has seen that none is missing, and it opens on a full disk.
func Open(dir journal.Dir, opts Options) (*Archive, error) {
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	a := &Archive{dir: dir, opts: opts}
	a.life, a.end = context.WithCancel(context.Background())
	a.contents.Store(new(contents))
	err := a.open(true)
	switch last := a.Last(); {
	case err != nil:
	case last < opts.Least:
		err = a.damage(fmt.Errorf("the records on disk end with batch %d, but the log knows of batch %d", last, opts.Least))
	case last > opts.Most:
		err = a.damage(fmt.Errorf("the records on disk end with batch %d, but the log ends before batch %d", last, opts.Most+1))
	}
	if err != nil {
		return nil, errors.Join(err, a.Close())
	}
	if a.engine != nil && !opts.ReadOnly {
		_ = a.makeWritable() // the first change tries again, and reports it
	}
	a.Tend()
	return a, nil
}

// open replaces the engine, which nobody may be using.
func (a *Archive) open(readOnly bool) error {
	if readOnly {
		if names, err := list(a.dir); err != nil || len(names) == 0 {
			return err
		}
	}
	if a.engine != nil {
		a.engine.files.freeze()
	}
	e, err := openEngine(a.dir, a.opts, readOnly)
	if errors.Is(err, pebble.ErrDBDoesNotExist) {
		return nil
	} else if err != nil {
		return a.describe(err)
	}
	c, err := readContents(e.DB)
	if err != nil {
		return errors.Join(a.describe(err), e.Close())
	}
	if a.engine != nil {
		_ = a.engine.Close() // it has nothing to write
	}
	a.engine = e
	a.publish(c)
	return nil
}

var (
	errBusy   = errors.New("the records on disk are being read")
	errClosed = errors.New("closed")
)

// makeWritable creates the database, or opens anew one that takes no writes.
func (a *Archive) makeWritable() error {
	if a.engine != nil && !a.engine.files.frozen.Load() {
		return nil
	}
	if !a.using.TryLock() {
		return errBusy
	}
	defer a.using.Unlock()
	return a.open(false)
}

func (a *Archive) publish(c *contents) {
	c.version = a.Version() + 1
	c.count()
	if a.opts.Ledger != nil {
		copyLedger(a.opts.Ledger, &c.ledger)
	}
	a.contents.Store(c)
}

// Tend refreshes the size and the filter. Call it a few times a second, from the
// goroutine that changes the archive.
func (a *Archive) Tend() {
	if a.engine == nil {
		return
	}
	a.size.Store(int64(a.engine.Metrics().DiskSpaceUsage()))
	if !a.opts.ReadOnly {
		a.renewFilter()
	}
}

// Last returns the number of the last batch, or zero.
func (a *Archive) Last() uint64 { return a.contents.Load().last }

// Version changes whenever the records do.
func (a *Archive) Version() uint64 { return a.contents.Load().version }

// Len returns how many records there are, with those that await [Archive.Expire].
func (a *Archive) Len() int64 { return a.contents.Load().records }

// Bytes returns what the keys and data of the records take.
func (a *Archive) Bytes() int64 { return a.contents.Load().bytes }

// Size returns what the files take.
func (a *Archive) Size() int64 { return a.size.Load() }

// Close waits for readers, and closes the files.
func (a *Archive) Close() error {
	a.end()
	a.work.Wait()
	a.using.Lock()
	defer a.using.Unlock()
	if a.closed = true; a.engine == nil {
		return nil
	}
	// Every batch was on disk before it counted, so a frozen engine has nothing to lose.
	if err := a.engine.Close(); !errors.Is(err, errFrozen) {
		return err
	}
	return nil
}

// describe turns an error of Pebble's that means damage into a [journal.DamageError].
func (a *Archive) describe(err error) error {
	if isDamage(err) {
		return a.damage(err)
	}
	return err
}

func (a *Archive) damage(err error) error {
	name := filePrefix + "*"
	if info := pebble.ExtractDataCorruptionInfo(err); info != nil {
		name, err = fileName(info.Path), info.Details
	}
	return &journal.DamageError{Path: a.dir.Path(name), Offset: journal.Somewhere, Reason: err.Error()}
}

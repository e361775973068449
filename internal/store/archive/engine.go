package archive

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"golang.org/x/time/rate"

	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// An engine is an open Pebble database.
type engine struct {
	*pebble.DB
	files *files
	opts  *pebble.Options
}

const (
	leastCache = 1 << 20
	mostCache  = 64 << 20
)

func openEngine(dir journal.Dir, opts Options, readOnly bool) (*engine, error) {
	f := &files{dir: dir}
	f.frozen.Store(readOnly)
	log := &engineLog{logger: opts.Logger, files: f, often: rate.Sometimes{Interval: time.Minute}}
	o := &pebble.Options{
		FS: f, ReadOnly: readOnly, Logger: log,
		FormatMajorVersion:    pebble.FormatTableFormatV6,
		DisableWAL:            true,
		MemTableSize:          64 << 10, // it stays empty
		CacheSize:             mostCache,
		L0CompactionThreshold: 12,            // so about six batches are merged into the index at once
		L0StopWritesThreshold: math.MaxInt32, // see awaitCompaction
		LBaseMaxBytes:         16 << 20,
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { log.Errorf("%v", err) },
			DataCorruption:  func(info pebble.DataCorruptionInfo) { log.Errorf("%s is damaged", dir.Path(fileName(info.Path))) },
		},
		MaxManifestFileSize:     256 << 10, // a start reads it all
		DisableConsistencyCheck: !readOnly, // the opening for reading, which comes first, has made it
		DisableTableStats:       true,      // they would read every table at each start
	}
	if opts.Memory != 0 {
		o.CacheSize = min(max(opts.Memory, leastCache), mostCache)
	}
	o.Experimental.ReadSamplingMultiplier = -1 // reads start no compactions
	o.Levels[0] = pebble.LevelOptions{
		FilterPolicy: bloom.FilterPolicy(10),
		Compression:  func() *sstable.CompressionProfile { return sstable.NoCompression },
	}
	o.EnsureDefaults()
	db, err := pebble.Open("", o)
	return &engine{db, f, o}, err
}

// isDamage reports whether an error will stay until the files are repaired.
func isDamage(err error) bool {
	return pebble.IsCorruptionError(err) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, codec.ErrMalformed)
}

// An engineLog is Pebble's logger.
type engineLog struct {
	logger *slog.Logger
	files  *files
	often  rate.Sometimes
}

func (*engineLog) Infof(string, ...any) {}

func (l *engineLog) Errorf(format string, args ...any) {
	l.often.Do(func() { l.logger.Error("trouble with the records on disk", "error", fmt.Sprintf(format, args...)) })
}

// Fatalf means that Pebble no longer knows what its manifest holds. In place of
// ending the process, the files are left as a crash would leave them. Reads go on,
// and the next change opens them anew.
func (l *engineLog) Fatalf(format string, args ...any) {
	l.files.freeze()
	l.Errorf(format, args...)
}

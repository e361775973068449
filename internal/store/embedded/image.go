package embedded

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/codec"
	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// An Image is stored data loaded without a server, to be checked or copied.
// Its time stands still, so no key or lock expires.
type Image struct {
	recovery recovery
	records  imageRecords

	// What a salvage found.
	Losses   []Loss
	Unfitted KeyList // keys with a later change that needs what was lost
	Dropped  int     // cache entries, whose invalidation may be among what was lost
}

// A Loss is a gap in the stored data.
type Loss struct {
	journal.Gap
	After, Before time.Time // the nearest times that are known on either side, or zero
	Keys          KeyList   // that can still be made out in it
	Records       int       // on disk that are lost, if that is known
}

// A Key is a key and where it lives.
type Key struct {
	Namespace string
	DB        int
	Name      string
}

// A KeyList holds keys once each, up to a number that a person can go through.
type KeyList struct {
	Keys []Key
	More bool
	seen map[Key]bool
}

const maxListed = 10_000

func (l *KeyList) add(key Key) {
	switch {
	case l.seen[key]:
	case len(l.Keys) == maxListed:
		l.More = true
	default:
		if l.seen == nil {
			l.seen = make(map[Key]bool)
		}
		l.seen[key], l.Keys = true, append(l.Keys, key)
	}
}

// Load builds an image of what read finds. Damage is an error. Records that were
// on disk are not loaded, but copied to target if that is not nil. It must be
// empty and locked, and is a data directory once it also has [Image.Export].
func Load(logger *slog.Logger, target journal.Dir, read func(journal.Reader) error) (*Image, error) {
	im := &Image{recovery: recovery{keyspace: newKeyspace(Options{})}}
	return im, im.load(journal.Reader{Logger: logger}, target, read)
}

func (im *Image) load(rd journal.Reader, target journal.Dir, read func(journal.Reader) error) (err error) {
	if target != nil {
		if im.records.target, err = archive.Open(target, archive.Options{Logger: rd.Logger}); err != nil {
			return err
		}
	}
	im.recovery.record, rd.Apply = im.keep, im.recovery.apply
	rd.Beside = func(ctx context.Context, dir journal.Dir) error { return im.readArchive(ctx, rd.Logger, dir) }
	err = read(rd)
	return cmp.Or(err, im.closeArchive())
}

// Salvage is Load that reads on after damage, and notes what is lost.
func Salvage(logger *slog.Logger, target journal.Dir, read func(journal.Reader) error) (*Image, error) {
	im := &Image{recovery: recovery{keyspace: newKeyspace(Options{})}}
	r := &im.recovery
	r.stray = func(key []byte) { im.Unfitted.add(Key{r.space.name, r.db, string(key)}) }
	dated := 0 // how many losses have a time after them
	r.ticked = func() {
		for ; dated < len(im.Losses); dated++ {
			im.Losses[dated].Before = im.Time()
		}
	}
	err := im.load(journal.Reader{Logger: logger, Salvage: func(gap journal.Gap) {
		keys := keysIn(gap.Remains)
		gap.Remains = nil
		im.Losses = append(im.Losses, Loss{Gap: gap, After: im.Time(), Keys: keys})
	}}, target, read)
	if len(im.Losses) > 0 {
		im.dropCache()
	}
	return im, err
}

// keysIn reads a damaged payload for as long as it makes sense.
func keysIn(payload []byte) (keys KeyList) {
	var e effect
	var key Key
	for in := codec.NewReader(payload); in.More() && e.read(&in) == nil; {
		if e.op == effectSelect {
			key.Namespace, key.DB = e.namespace(), e.db
		} else if e.onKey() {
			key.Name = string(e.key)
			keys.add(key)
		}
	}
	return keys
}

func (im *Image) dropCache() {
	for t := range im.recovery.keyspace.tables {
		for pos := t.count - 1; pos >= 0 && t.space.name != backend.SystemNamespace; pos-- {
			if t.at(pos).kind == backend.Cached {
				t.remove(pos)
				im.Dropped++
			}
		}
	}
}

// Time returns the last time that the data knows of, or zero.
func (im *Image) Time() time.Time {
	if im.recovery.stopped == 0 {
		return time.Time{}
	}
	return time.UnixMilli(im.recovery.stopped).UTC()
}

// Size returns how many keys were live at that time, without Penstock's own,
// and the memory that the data takes. Some of the keys are records on disk.
func (im *Image) Size() (keys, onDisk int, memory int64) {
	k := im.recovery.keyspace
	for t := range k.tables {
		if t.space.name != backend.SystemNamespace {
			keys += t.count - t.countExpired(im.recovery.stopped)
		}
	}
	return keys + im.records.count, im.records.count, k.usage.total()
}

const (
	// copyLead is how far the tokens of a copy start ahead: 30 days in the
	// microseconds of the wall clock, which is what a start goes by.
	copyLead = int64(30 * 24 * time.Hour / time.Microsecond)

	lastCopyStart = 1<<53 - 1<<50
)

// LeadTokens moves the tokens past those that the server may have issued after
// this data was written, and past above. It returns the last token not to come.
//
// A server issues less than a token a microsecond, and a restart moves it on to
// its wall clock at most. The time that has passed is counted, so that two
// copies of one backup do not start alike.
func (im *Image) LeadTokens(now time.Time, above core.Token) (core.Token, error) {
	t := &im.recovery.keyspace.tokens
	wall := min(max(now.UnixMicro(), im.Time().UnixMicro()), latestTokenStart)
	reached := t.ceiling
	if !im.Time().IsZero() {
		reached += max(wall-im.Time().UnixMicro(), 0)
	}
	start := max(max(reached, wall)+copyLead, int64(above))
	if start > lastCopyStart {
		return 0, fmt.Errorf("tokens would start at %d, and may start at %d at most", start, int64(lastCopyStart))
	}
	t.ceiling = start
	return core.Token(start), nil
}

// Export returns the image as a source for a new directory.
func (im *Image) Export(ctx context.Context) journal.Source {
	k := im.recovery.keyspace
	wall := time.UnixMilli(im.recovery.stopped + im.recovery.lag)
	k.clock = newClock(func() time.Time { return wall }, nil, 0, im.recovery.lag)
	k.tokens.last.Store(k.tokens.ceiling)
	return func(write func([]byte) error) error {
		return k.export(math.MaxInt, func() {}, func(ops []byte) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return write(ops)
		})
	}
}

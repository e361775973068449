package embedded

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math"

	"github.com/penstock-gateway/penstock/internal/base/progress"
	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// imageRecords are the records that the source of an image has on disk. There may
// be too many for memory, so they are counted and passed on as they are read.
type imageRecords struct {
	count  int
	target *archive.Archive // nil if they go nowhere
	batch  archive.Batch
	bytes  int
	err    error // of the target
}

// keep takes a record unless the rest of the image, which has been read, hides it.
// It reports whether to go on.
func (im *Image) keep(r *archive.Record) bool {
	k, out := im.recovery.keyspace, &im.records
	n := k.Space(r.Namespace)
	hash, shard := n.route(r.Key)
	flushed := r.At != 0 && r.At.Batch() < n.floors[r.DB].Load()
	if flushed || n.shards[shard].tables[r.DB].hides(hash, r.Key) || r.Expires != 0 && r.Expires <= im.recovery.stopped {
		return true
	}
	if out.count++; out.target == nil || out.err != nil {
		return out.err == nil
	}
	out.batch.Added = append(out.batch.Added, archive.Record{Space: r.Space, Key: bytes.Clone(r.Key), Data: bytes.Clone(r.Data), Expires: r.Expires})
	if out.bytes += len(r.Key) + len(r.Data) + int(entryOverhead); out.bytes >= maxRecent {
		im.storeBatch()
	}
	return out.err == nil
}

func (im *Image) storeBatch() {
	out := &im.records
	if len(out.batch.Added) > 0 && out.err == nil {
		out.batch.Number, out.batch.Now = out.batch.Number+1, im.recovery.stopped
		out.err = out.target.Add(&out.batch)
		out.batch.Added, out.bytes = nil, 0
	}
}

// readArchive takes the records of a directory whose journal has been read.
func (im *Image) readArchive(ctx context.Context, logger *slog.Logger, dir journal.Dir) error {
	m, salvaging := &im.recovery.keyspace.mover, im.recovery.stray != nil
	opts := archive.Options{ReadOnly: true, Least: m.done.Load(), Most: m.begun.Load()}
	if salvaging {
		opts.Most = math.MaxUint64
	}
	meter := progress.Start(logger, "reading the records on disk", 0)
	keep := func(r *archive.Record) bool {
		meter.Add(int64(len(r.Data)))
		return im.keep(r) && ctx.Err() == nil
	}
	source, err := archive.Open(dir, opts)
	if err != nil && salvaging {
		im.loseRecords(err, 0)
		return cmp.Or(archive.Salvage(dir, keep, func(damage error) {
			im.loseRecords(damage, 0)
			im.storeBatch() // a later table may have the same keys
		}), ctx.Err())
	} else if err != nil {
		return err
	}
	defer source.Close()
	view, err := source.View()
	if err != nil {
		return err
	}
	defer view.Close()
	if err := view.CheckIndex(); salvaging {
		im.loseRecords(err, 0)
		view.Damaged = im.loseRecords
	} else if err != nil {
		return err
	}
	return cmp.Or(view.Each(0, func(archive.Space, uint64) bool { return true }, keep), ctx.Err())
}

func (im *Image) loseRecords(err error, count int) {
	if err == nil {
		return
	}
	damage, ok := errors.AsType[*journal.DamageError](err)
	if !ok {
		damage = &journal.DamageError{Path: journal.RecordsPrefix + "*", Offset: journal.Somewhere, Reason: err.Error()}
	}
	im.Losses = append(im.Losses, Loss{Gap: journal.Gap{DamageError: *damage}, Records: count})
}

// closeArchive stores the last batch, and makes the image know of the new archive
// in place of the old.
func (im *Image) closeArchive() error {
	k, out := im.recovery.keyspace, &im.records
	im.storeBatch()
	k.mover.begun.Store(out.batch.Number)
	k.mover.done.Store(out.batch.Number)
	for _, n := range k.spaces() {
		for db := range n.floors {
			n.floors[db].Store(0)
		}
	}
	for t := range k.tables {
		t.voids = nil
	}
	if out.target == nil {
		return nil
	}
	return errors.Join(out.err, out.target.Close())
}

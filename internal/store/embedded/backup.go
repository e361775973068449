package embedded

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/archive"
	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// maxBackupHeld bounds the old values that are kept for a backup because they
// were overwritten before it got to them.
const maxBackupHeld = 64 << 20

var errTooSlow = fmt.Errorf("%w: the backup is read too slowly for the rate of writes", core.ErrUnavailable)

// Backup writes the keyspace as it is now to w, while traffic goes on. It writes
// nothing to the disk, so it works on a full one. No snapshot is taken until the
// part in memory is written, so w must not block for ever.
func (k *Keyspace) Backup(ctx context.Context, w io.Writer) error {
	return journal.WriteBackup(w, func(write func([]byte) error) error {
		checked := func(ops []byte) error {
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case k.closed.Load():
				return errClosed
			}
			return write(ops)
		}
		var view *archive.View
		var floors archive.Floors
		var viewErr error
		err := k.backUpMemory(ctx, checked, func() {
			if k.archive != nil {
				view, viewErr = k.archive.View()
				floors = k.floors()
			}
		})
		if view == nil {
			return cmp.Or(err, viewErr)
		}
		defer view.Close()
		if err != nil {
			return err
		}
		return k.backUpRecords(view, floors, checked)
	})
}

func (k *Keyspace) backUpMemory(ctx context.Context, write func([]byte) error, atCut func()) error {
	if err := k.beginSnapshot(ctx); err != nil {
		return err
	}
	defer k.endSnapshot()
	held := int64(maxBackupHeld)
	if limit := k.usage.limit.Load(); limit != 0 {
		held = min(held, max(limit/4, 3*snapshotFrame)) // it takes that much to fill a frame
	}
	overdue := k.overdue() // in which case the snapshot is failing, and has to wait
	return k.export(int(held), atCut, func(ops []byte) error {
		if !overdue && k.overdue() {
			return errTooSlow
		}
		return write(ops)
	})
}

// backUpRecords also writes those that memory hides. Whoever reads them has that part.
func (k *Keyspace) backUpRecords(view *archive.View, floors archive.Floors, write func([]byte) error) error {
	var out effects
	var failure error
	err := view.Each(0, func(s archive.Space, batch uint64) bool { return batch >= floors(s) }, func(r *archive.Record) bool {
		if out.record(k.Space(r.Namespace), r); len(out.buf) >= snapshotFrame {
			failure = write(out.buf)
			out.reset()
		}
		return failure == nil
	})
	if err := cmp.Or(failure, k.unreadable(err)); err != nil {
		return err
	}
	return write(out.buf)
}

func (k *Keyspace) overdue() bool { return k.journal != nil && k.journal.NeedsSnapshot() }

// export hands write a state that stands without any log after it.
func (k *Keyspace) export(maxHeld int, atCut func(), write func(ops []byte) error) error {
	if err := k.cut(maxHeld, atCut).walk(nil, write); err != nil {
		return err
	}
	// Stamps may be newer than the cut, and without a journal there is no ceiling.
	var out effects
	out.ceiling(k.tokens.last.Load())
	return write(out.buf)
}

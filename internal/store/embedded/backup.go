package embedded

import (
	"context"
	"fmt"
	"io"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// maxBackupHeld bounds the old values that are kept for a backup because they
// were overwritten before it got to them.
const maxBackupHeld = 64 << 20

var errTooSlow = fmt.Errorf("%w: the backup is read too slowly for the rate of writes", core.ErrUnavailable)

// Backup writes the keyspace as it is now to w, while traffic goes on. It reads
// only memory, so it works on a full or failed disk, and without one. No snapshot
// is taken meanwhile, so w must not block for ever.
func (k *Keyspace) Backup(ctx context.Context, w io.Writer) error {
	if err := k.beginSnapshot(ctx); err != nil {
		return err
	}
	defer k.endSnapshot()
	held := int64(maxBackupHeld)
	if limit := k.usage.limit.Load(); limit != 0 {
		held = min(held, limit/4)
	}
	return journal.WriteBackup(w, func(write func([]byte) error) error {
		overdue := k.overdue() // in which case the snapshot is failing, and has to wait
		return k.export(int(held), func(ops []byte) error {
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case k.closed.Load():
				return errClosed
			case !overdue && k.overdue():
				return errTooSlow
			}
			return write(ops)
		})
	})
}

func (k *Keyspace) overdue() bool { return k.journal != nil && k.journal.NeedsSnapshot() }

// export hands write a state that stands without any log after it.
func (k *Keyspace) export(maxHeld int, write func(ops []byte) error) error {
	if err := k.cut(maxHeld, func() {}).walk(nil, write); err != nil {
		return err
	}
	// Stamps may be newer than the cut, and without a journal there is no ceiling.
	var out effects
	out.ceiling(k.tokens.last.Load())
	return write(out.buf)
}

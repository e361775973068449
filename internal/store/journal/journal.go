// Package journal keeps a sequence of operations on disk: an append-only log of
// checksummed frames, and snapshots that replace its beginning. It knows
// nothing of what the operations mean.
//
// Appending only copies into memory. One goroutine writes all that has gathered
// as a single frame and syncs it once for everyone who waits.
package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A Position counts the bytes appended since the journal was opened.
type Position uint64

// Options configure a journal. The zero value is ready to use.
type Options struct {
	// Logger hears of torn tails and disk faults. Nil discards.
	Logger *slog.Logger

	// SnapshotAfter is the least size of the logs at which a snapshot is worth
	// taking. Zero means 64 MiB.
	SnapshotAfter int64
}

// A Journal is safe for concurrent use.
type Journal struct {
	dir           Dir
	lock          io.Closer
	logger        *slog.Logger
	snapshotAfter int64

	synced atomic.Uint64
	fault  atomic.Pointer[error] // set while writes fail
	kick   chan struct{}         // asks the writer for a round
	stop   chan struct{}
	done   chan struct{}
	spare  sync.Pool // of batches that were written

	mu           sync.Mutex
	queue        []*batch      // not yet written, oldest first
	appended     Position      // the end of the last operation
	round        chan struct{} // closed when the writer's current round ends; nil between rounds
	roundEnd     Position      // what the current round covers
	nextRound    chan struct{}
	logSize      int64 // since the last cut
	snapshotSize int64

	// Only the writer touches these.
	log      *frameFile
	unmarked bool // the last frame has none after it to vouch for it
}

// A batch is the operations of one frame, after room for its header.
type batch struct {
	frame []byte
	end   Position
	cut   *Snapshot // if set, the next batch starts a new log
}

// Open locks dir and hands apply every payload stored there, in order. A payload
// is one or more whole operations, or none, and is valid only during the call.
func Open(dir Dir, opts Options, apply func(payload []byte) error) (*Journal, error) {
	lock, err := dir.Lock()
	if err != nil {
		return nil, err
	}
	j := &Journal{
		dir:           dir,
		lock:          lock,
		logger:        cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		snapshotAfter: cmp.Or(opts.SnapshotAfter, 64<<20),
		kick:          make(chan struct{}, 1),
		stop:          make(chan struct{}),
		done:          make(chan struct{}),
		nextRound:     make(chan struct{}),
	}
	if err := j.recover(apply); err != nil {
		return nil, errors.Join(Advise(err), lock.Close())
	}
	go j.run()
	return j, nil
}

// Append adds one operation, which recovery will see whole or not at all. It is
// durable once Sync returns for its position, or after the next Flush.
func (j *Journal) Append(op []byte) Position {
	j.mu.Lock()
	b := j.openBatch()
	b.frame = append(b.frame, op...)
	j.appended += Position(len(op))
	j.logSize += int64(len(op))
	b.end = j.appended
	end, large := b.end, len(b.frame) >= frameTarget
	j.mu.Unlock()
	if large {
		j.Flush()
	}
	return end
}

// frameTarget is the size at which a frame is written without being asked for.
const frameTarget = 1 << 20

func (j *Journal) openBatch() *batch {
	if n := len(j.queue); n > 0 && j.queue[n-1].cut == nil && len(j.queue[n-1].frame) < frameTarget {
		return j.queue[n-1]
	}
	b, _ := j.spare.Get().(*batch)
	if b == nil {
		b = &batch{frame: make([]byte, frameHeaderSize, 4096)}
	}
	*b = batch{frame: b.frame[:frameHeaderSize], end: j.appended}
	j.queue = append(j.queue, b)
	return b
}

// Flush starts writing what was appended, or tries again after a full disk. It
// does not wait. Call it a few times a second.
func (j *Journal) Flush() {
	select {
	case j.kick <- struct{}{}:
	default:
	}
}

// Sync waits until everything up to pos is durable. When it fails, that may
// still come to pass.
func (j *Journal) Sync(ctx context.Context, pos Position) error {
	for j.Synced() < pos {
		j.mu.Lock()
		round := j.round
		if round == nil || j.roundEnd < pos {
			round = j.nextRound
			j.Flush()
		}
		j.mu.Unlock()

		if j.Synced() >= pos {
			break
		}
		if err := j.Err(); errors.Is(err, core.ErrFull) {
			return errInDoubt
		} else if err != nil {
			return err
		}
		select {
		case <-round:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

var (
	errDiskFull = fmt.Errorf("%w: the disk is full", core.ErrFull)
	errInDoubt  = fmt.Errorf("%w: the disk is full; a write may still take effect when space returns", core.ErrUnavailable)
	errClosed   = fmt.Errorf("%w: closed", core.ErrUnavailable)
)

// Synced returns how far the journal is durable.
func (j *Journal) Synced() Position { return Position(j.synced.Load()) }

// Appended returns the position of the last operation.
func (j *Journal) Appended() Position {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.appended
}

// Err returns why nothing can become durable now: [core.ErrFull] until there is
// space again, or [core.ErrUnavailable] for good.
func (j *Journal) Err() error {
	if err := j.fault.Load(); err != nil {
		return *err
	}
	return nil
}

// Size returns about how many bytes recovery would read.
func (j *Journal) Size() int64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.snapshotSize + j.logSize
}

// Close makes everything durable and unlocks the directory. No snapshot may be
// under way.
func (j *Journal) Close() error {
	close(j.stop)
	<-j.done
	var err error
	if j.Synced() < j.Appended() || !errors.Is(j.Err(), core.ErrFull) {
		err = j.Err()
	}
	j.fault.Store(&errClosed)
	close(j.nextRound)
	return errors.Join(err, j.log.file.Close(), j.lock.Close())
}

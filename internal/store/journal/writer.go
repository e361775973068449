package journal

import (
	"errors"
	"fmt"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// markAfter is how long the writer may be idle before it vouches for the last
// frame. Without a frame after it, damage to that one would look like a tear.
const markAfter = 20 * time.Millisecond

func (j *Journal) run() {
	defer close(j.done)
	idle := time.NewTimer(markAfter)
	defer idle.Stop()
	for {
		select {
		case <-j.kick:
			if j.writeRound() {
				idle.Reset(markAfter)
			}
		case <-idle.C:
			j.vouch()
		case <-j.stop:
			j.writeRound()
			j.vouch()
			if j.Err() == nil {
				j.report(j.log.sync())
			}
			return
		}
	}
}

// writeRound makes durable all that is queued, and wakes those who wait for it.
// It reports whether there was anything.
func (j *Journal) writeRound() bool {
	j.mu.Lock()
	batches, round := j.queue, j.nextRound
	j.queue, j.nextRound = nil, make(chan struct{})
	j.round, j.roundEnd = round, j.appended
	j.mu.Unlock()

	unwritten := batches
	if !j.failed() && len(batches) > 0 {
		var err error
		unwritten, err = j.writeBatches(batches)
		j.report(err)
	}

	j.mu.Lock()
	j.round = nil
	if len(unwritten) > 0 {
		j.queue = append(unwritten, j.queue...)
	}
	j.mu.Unlock()
	for _, b := range batches[:len(batches)-len(unwritten)] {
		if cap(b.frame) <= 2*frameTarget {
			j.spare.Put(b)
		}
	}
	close(round)
	return len(batches) > 0
}

// writeBatches returns the batches that it could not finish.
func (j *Journal) writeBatches(batches []*batch) (unwritten []*batch, err error) {
	written := j.Synced()
	for len(batches) > 0 && err == nil {
		b := batches[0]
		if len(b.frame) > frameHeaderSize {
			if err = j.log.write(b.frame); err != nil {
				break
			}
			b.frame, written, j.unmarked = b.frame[:frameHeaderSize], b.end, true
		}
		if b.cut != nil {
			if err = j.rotate(b.cut); err != nil {
				break
			}
		}
		batches = batches[1:]
	}
	if (err == nil || retryable(err)) && written > j.Synced() {
		if err := j.log.sync(); err != nil {
			return batches, err
		}
		j.synced.Store(uint64(written))
	}
	return batches, err
}

// rotate ends the log and starts the one that follows snapshot s.
func (j *Journal) rotate(s *Snapshot) error {
	if err := j.log.mark(); err != nil {
		return err
	}
	if err := j.log.sync(); err != nil {
		return err
	}
	next, err := createDraft(j.dir, fileID{logFile, j.log.id.number + 1})
	if outOfFiles(err) { // connections may hold them for long, and the old log still works
		s.refused = err
		close(s.rotated)
		return nil
	}
	if err != nil {
		return err
	}
	// Once the new log may have its name, there is no going back to the old.
	for err = next.publishOpen(j.dir); outOfFiles(err) && j.awaitFiles(); {
		next, err = createLog(j.dir, j.log.id.number+1)
	}
	if err != nil {
		return err
	}
	old := j.log
	j.log = next
	s.number = next.id.number
	close(s.rotated)
	return old.file.Close()
}

// awaitFiles gives others time to close a file, unless the journal is closing.
func (j *Journal) awaitFiles() bool {
	select {
	case <-time.After(10 * time.Millisecond):
		return true
	case <-j.stop:
		return false
	}
}

// vouch marks the last frame as durable. A full disk only makes it wait for the
// next frame, which vouches as well.
func (j *Journal) vouch() {
	if !j.unmarked || j.Err() != nil {
		return
	}
	if err := j.log.mark(); err == nil {
		j.unmarked = false
	} else if !retryable(err) {
		j.report(err)
	}
}

func retryable(err error) bool { return outOfSpace(err) && !errors.Is(err, errSync) }

func (j *Journal) failed() bool { return errors.Is(j.Err(), core.ErrUnavailable) }

// report records how the last write went.
func (j *Journal) report(err error) {
	switch wasFull := j.Err() != nil; {
	case err == nil && wasFull:
		j.logger.Info("the disk has space again")
		j.fault.Store(nil)
	case err == nil:
	case !retryable(err):
		j.logger.Error("the disk failed; nothing is acknowledged until a restart", "error", err)
		fault := fmt.Errorf("%w: the disk failed: %w", core.ErrUnavailable, err)
		j.fault.Store(&fault)
	case !wasFull:
		j.logger.Error("the disk is full; durable writes are refused until there is space", "error", err)
		j.fault.Store(&errDiskFull)
	}
}

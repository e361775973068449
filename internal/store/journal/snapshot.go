package journal

import (
	"context"
	"time"
)

// A Snapshot replaces every operation before a cut with operations that rebuild
// the same state. One goroutine writes it, and ends with Commit or Abort.
type Snapshot struct {
	journal *Journal
	rotated chan struct{} // closed once the log after the cut exists, or is refused
	number  uint64        // of that log
	refused error         // why there will be none
	draft   *frameFile
	frame   []byte
}

// WantsSnapshot reports whether the logs have outgrown the last snapshot, which
// keeps the cost of snapshots in proportion to that of the writes.
func (j *Journal) WantsSnapshot() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.logSize >= max(j.snapshotAfter, j.snapshotSize) && j.Err() == nil
}

// NeedsSnapshot reports whether the logs have grown so far past the point of
// WantsSnapshot that nothing should keep one waiting.
func (j *Journal) NeedsSnapshot() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.logSize >= 4*max(j.snapshotAfter, j.snapshotSize) && j.Err() == nil
}

// Cut starts a snapshot of the state after the last Append. It touches no file,
// so the caller may hold its locks. One snapshot may be under way at a time.
func (j *Journal) Cut() *Snapshot {
	s := &Snapshot{journal: j, rotated: make(chan struct{})}
	j.mu.Lock()
	j.openBatch().cut = s
	j.logSize = 0
	j.mu.Unlock()
	j.Flush()
	return s
}

// syncEvery spreads the writing of a snapshot out, so that no fsync of the log
// has to queue behind much of it.
const syncEvery = 1 << 20

// Write adds whole operations to the snapshot.
func (s *Snapshot) Write(ctx context.Context, ops []byte) error {
	if err := s.start(ctx); err != nil || len(ops) == 0 {
		return err
	}
	s.frame = append(s.frame[:frameHeaderSize], ops...)
	if err := s.draft.write(s.frame); err != nil {
		return err
	}
	if s.draft.size-s.draft.synced >= syncEvery {
		return s.draft.sync()
	}
	return nil
}

func (s *Snapshot) start(ctx context.Context) (err error) {
	for s.draft == nil && err == nil {
		select {
		case <-s.rotated:
			if s.refused != nil {
				return s.refused
			}
			s.frame = make([]byte, frameHeaderSize)
			s.draft, err = createDraft(s.journal.dir, fileID{snapshotFile, s.number})
		case <-time.After(100 * time.Millisecond):
			err = s.journal.Err()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// Commit makes the snapshot durable and removes the files that it replaces.
func (s *Snapshot) Commit(ctx context.Context) error {
	j := s.journal
	err := s.start(ctx)
	if err == nil {
		err = s.draft.mark()
	}
	if err == nil {
		// A snapshot may hold harmless news from after its cut, but never news
		// that the log could lose.
		err = j.Sync(ctx, j.Appended())
	}
	if err != nil {
		s.Abort()
		return err
	}
	if err := s.draft.publish(j.dir); err != nil {
		s.removeDraft()
		return err
	}
	j.mu.Lock()
	j.snapshotSize = s.draft.size
	j.mu.Unlock()
	return removeObsolete(j.dir)
}

// Abort discards the snapshot. The logs still hold everything.
func (s *Snapshot) Abort() {
	if s.draft != nil {
		_ = s.draft.file.Close() // what it holds is of no use
		s.removeDraft()
	}
}

// removeDraft frees the space of a failed snapshot. If it cannot, the next
// snapshot or start does.
func (s *Snapshot) removeDraft() { _ = s.journal.dir.Remove(s.draft.id.name() + draftSuffix) }

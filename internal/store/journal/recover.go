package journal

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// A layout is the files of a directory, sorted by their part in recovery.
type layout struct {
	snapshot uint64   // the newest, or zero
	logs     []uint64 // from the snapshot on, in order
	obsolete []string // drafts, and what the snapshot replaces
	records  bool     // there are files with [RecordsPrefix]
}

func readLayout(dir Dir) (layout, error) {
	names, err := dir.List()
	if err != nil {
		return layout{}, err
	}
	var l layout
	var files []fileID
	for _, name := range names {
		l.records = l.records || strings.HasPrefix(name, RecordsPrefix)
		published, draft := strings.CutSuffix(name, draftSuffix)
		switch id, ok := parseName(published); {
		case ok && draft:
			l.obsolete = append(l.obsolete, name)
		case ok:
			files = append(files, id)
			if id.kind == snapshotFile {
				l.snapshot = max(l.snapshot, id.number)
			}
		}
	}
	for _, id := range files {
		if id.number < l.snapshot {
			l.obsolete = append(l.obsolete, id.name())
		} else if id.kind == logFile {
			l.logs = append(l.logs, id.number)
		}
	}
	slices.Sort(l.logs)
	return l, nil
}

func (l layout) empty() bool { return l.snapshot == 0 && len(l.logs) == 0 }

// files returns what recovery reads, in order.
func (l layout) files() (ids []fileID) {
	if l.snapshot != 0 {
		ids = append(ids, fileID{snapshotFile, l.snapshot})
	}
	for _, number := range l.logs {
		ids = append(ids, fileID{logFile, number})
	}
	return ids
}

func removeObsolete(dir Dir) error {
	l, err := readLayout(dir)
	errs := []error{err}
	for _, name := range l.obsolete {
		errs = append(errs, dir.Remove(name))
	}
	return errors.Join(errs...)
}

// recover replays the directory and leaves its last log open for writing.
func (j *Journal) recover(apply func(payload []byte) error) error {
	l, err := readLayout(j.dir)
	if err != nil {
		return err
	}
	files, err := Reader{Logger: j.logger, Apply: apply}.readFiles(context.Background(), j.dir, l)
	if err != nil {
		return err
	}
	for _, f := range files {
		if f.id.kind == snapshotFile {
			j.snapshotSize = f.size
		} else {
			j.log, j.logSize = f, j.logSize+f.size
		}
	}
	if err := j.resume(); err != nil {
		return err
	}
	if err := removeObsolete(j.dir); err != nil {
		j.logger.Warn("could not remove files that a snapshot has replaced", "error", err)
	}
	return nil
}

// resume opens the last log. What was read may have come from the page cache of
// a process that was killed, so it is made durable before anyone is shown it.
func (j *Journal) resume() (err error) {
	if j.log == nil {
		j.log, err = createLog(j.dir, 1)
		return err
	}
	if j.log.file, err = j.dir.Open(j.log.id.name()); err != nil {
		return err
	}
	if err = j.log.file.Truncate(j.log.size); err == nil {
		err = errors.Join(j.log.sync(), j.dir.Sync())
	}
	if err != nil {
		return errors.Join(err, j.log.file.Close())
	}
	if j.log.old {
		return j.upgrade()
	}
	j.unmarked = true
	return nil
}

// upgrade ends a log of an earlier version and starts one of this, so that the
// earlier release refuses the directory as newer and not as damaged.
func (j *Journal) upgrade() (err error) {
	old := j.log
	if err = old.mark(); err == nil {
		err = old.sync()
	}
	if err = errors.Join(err, old.file.Close()); err == nil {
		j.log, err = createLog(j.dir, old.id.number+1)
	}
	return err
}

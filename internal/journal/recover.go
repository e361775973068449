package journal

import (
	"errors"
	"io"
	"slices"
	"strings"
)

// A layout is the files of a directory, sorted by their part in recovery.
type layout struct {
	snapshot uint64   // the newest, or zero
	logs     []uint64 // from the snapshot on, in order
	obsolete []string // drafts, and what the snapshot replaces
}

func readLayout(dir Dir) (layout, error) {
	names, err := dir.List()
	if err != nil {
		return layout{}, err
	}
	var l layout
	var files []fileID
	for _, name := range names {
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

// check makes sure that no log is missing.
func (l layout) check(dir Dir) error {
	want := max(l.snapshot, 1)
	for _, number := range l.logs {
		if number != want {
			break
		}
		want++
	}
	if len(l.logs) == 0 && l.snapshot == 0 || len(l.logs) > 0 && want > l.logs[len(l.logs)-1] {
		return nil
	}
	return &DamageError{Path: dir.Path(fileID{logFile, want}.name()), Reason: "the file is missing"}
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
	if err := l.check(j.dir); err != nil {
		return err
	}
	if l.snapshot != 0 {
		f, err := j.replay(fileID{snapshotFile, l.snapshot}, false, apply)
		if err != nil {
			return err
		}
		j.snapshotSize = f.size
	}
	for i, number := range l.logs {
		if j.log, err = j.replay(fileID{logFile, number}, i == len(l.logs)-1, apply); err != nil {
			return err
		}
		j.logSize += j.log.size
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
	j.unmarked = true
	return nil
}

// replay applies one file and returns where it ends. Only the last log may
// have a torn tail, since a log is synced before the next is created.
func (j *Journal) replay(id fileID, last bool, apply func([]byte) error) (*frameFile, error) {
	r, err := openReader(j.dir, id)
	if err != nil {
		return nil, err
	}
	defer r.file.Close()

	for marked := false; ; {
		start := r.offset
		payload, err := r.next()
		switch {
		case errors.Is(err, io.EOF) && !last && !marked:
			return nil, r.damage("the file is cut short")
		case errors.Is(err, errBadFrame):
			if err := j.dropTail(r, last); err != nil {
				return nil, err
			}
			fallthrough
		case errors.Is(err, io.EOF):
			return &frameFile{id: id, salt: r.salt, size: r.offset}, nil
		case err != nil:
			return nil, err
		}
		marked = len(payload) == 0
		if err := apply(payload); err != nil {
			return nil, &DamageError{Path: r.path, Offset: start, Reason: err.Error()}
		}
	}
}

// dropTail decides whether recovery may stop at a bad frame.
func (j *Journal) dropTail(r *frameReader, last bool) error {
	torn, err := r.torn()
	if err != nil {
		return err
	}
	if !last || !torn {
		return r.damage(errBadFrame.Error())
	}
	j.logger.Warn("dropping the end of the journal, which a crash left unfinished",
		"file", r.path, "offset", r.offset, "bytes", r.size-r.offset)
	return nil
}

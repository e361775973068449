package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/penstock-gateway/penstock/internal/base/progress"
)

// A Reader replays stored operations without changing any file.
type Reader struct {
	// Logger hears of progress and of torn tails.
	Logger *slog.Logger

	// Apply gets every payload in order, valid only during the call.
	Apply func(payload []byte) error

	// Salvage, if set, is told of damage, and reading goes on after it.
	Salvage func(Gap)

	// Beside, if set, reads the other files of a directory while it is still locked.
	Beside func(context.Context, Dir) error
}

// A Gap is a stretch of a journal that cannot be read.
type Gap struct {
	DamageError
	Size    int64  // zero if what is lost is not there at all
	Remains []byte // what stands where its first payload should be
}

// ReadDir reads a data directory that no server is using.
func (rd Reader) ReadDir(ctx context.Context, dir Dir) error {
	lock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	l, err := readLayout(dir)
	if err != nil {
		return err
	}
	if l.empty() {
		return fmt.Errorf("%s is not a data directory: it has no log and no snapshot", dir.Path(""))
	}
	if _, err = rd.readFiles(ctx, dir, l); err != nil || rd.Beside == nil {
		return err
	}
	return rd.Beside(ctx, dir)
}

// A replay is one run of a Reader.
type replay struct {
	Reader
	dir   Dir
	meter *progress.Meter
}

func (rd Reader) start(dir Dir, names ...string) *replay {
	var total int64
	for _, name := range names {
		if r, err := openReader(dir, name); err == nil { // otherwise reading it will tell
			total += r.size
			r.file.Close()
		}
	}
	return &replay{rd, dir, progress.Start(rd.Logger, "reading stored data", total)}
}

// readFiles reads a directory and returns where each of its files ends.
func (rd Reader) readFiles(ctx context.Context, dir Dir, l layout) (files []*frameFile, err error) {
	ids := l.files()
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.name()
	}
	p := rd.start(dir, names...)
	want := max(l.snapshot, 1)
	for i, id := range ids {
		if id.number != want {
			if err := p.missing(want, id.number-1); err != nil {
				return nil, err
			}
		}
		if id.kind == logFile {
			want = id.number + 1
		}
		f, err := p.readFile(ctx, id.name(), id, id.kind == logFile && i == len(ids)-1)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	if l.snapshot != 0 && len(l.logs) == 0 {
		return files, p.missing(want, want)
	}
	return files, nil
}

// readFile applies one file. Only the last log may have a torn tail, since a
// log is synced before the next is created.
func (p *replay) readFile(ctx context.Context, name string, id fileID, last bool) (*frameFile, error) {
	r, err := openReader(p.dir, name)
	if err != nil {
		return nil, err
	}
	defer r.file.Close()
	if err = r.readHeader(id); errors.Is(err, errBadHeader) {
		err = p.skip(r, errBadHeader, r.findSalt)
	}
	if err == nil {
		err = p.readFrames(ctx, r, last)
	}
	return &frameFile{id: id, salt: r.salt, size: r.offset, old: r.old}, err
}

func (p *replay) readFrames(ctx context.Context, r *frameReader, last bool) error {
	for whole := false; ctx.Err() == nil; {
		start := r.offset
		payload, err := r.next()
		whole = whole && errors.Is(err, io.EOF) || err == nil && len(payload) == 0
		switch {
		case errors.Is(err, io.EOF) && (last || whole):
			return nil
		case errors.Is(err, io.EOF):
			return p.lose(Gap{DamageError: DamageError{r.path, start, "the file is cut short"}})
		case errors.Is(err, errBadFrame):
			if dropped, err := p.dropTail(r, last); dropped || err != nil {
				return err
			}
			err, whole = p.skip(r, errBadFrame, r.nextHeader), true // one report is enough
		case err == nil:
			if err = p.Apply(payload); err != nil {
				err = p.lose(Gap{DamageError: DamageError{r.path, start, err.Error()}, Size: r.offset - start})
			}
		}
		if err != nil {
			return err
		}
		p.meter.Add(r.offset - start)
	}
	return ctx.Err()
}

// dropTail reports whether reading may stop at a bad frame.
func (p *replay) dropTail(r *frameReader, last bool) (bool, error) {
	if !last {
		return false, nil
	}
	if torn, err := r.torn(); !torn || err != nil {
		return false, err
	}
	p.Logger.Warn("dropping the end of the journal, which a crash left unfinished",
		"file", r.path, "offset", r.offset, "bytes", r.size-r.offset)
	return true, nil
}

// maxRemains bounds how much of a gap is read for a look at what it held.
const maxRemains = 4 << 20

// skip reports damage at the current offset. A salvage goes on where find says.
func (p *replay) skip(r *frameReader, cause error, find func() (int64, error)) error {
	gap := Gap{DamageError: DamageError{r.path, r.offset, cause.Error()}}
	if p.Salvage != nil {
		end, err := find()
		if err != nil {
			return err
		}
		gap.Size = end - r.offset
		if size := min(gap.Size-frameHeaderSize, maxRemains); size > 0 && r.offset > 0 {
			gap.Remains = make([]byte, size)
			if _, err := r.file.ReadAt(gap.Remains, r.offset+frameHeaderSize); err != nil {
				return err
			}
		}
		r.seek(end)
	}
	return p.lose(gap)
}

func (p *replay) missing(first, last uint64) error {
	reason := "the file is missing"
	if last > first {
		reason += fmt.Sprintf(", as are the logs up to %s or a snapshot in their place", fileID{logFile, last}.name())
	}
	return p.lose(Gap{DamageError: DamageError{Path: p.dir.Path(fileID{logFile, first}.name()), Reason: reason}})
}

func (p *replay) lose(gap Gap) error {
	if p.Salvage == nil {
		return &gap.DamageError
	}
	p.Salvage(gap)
	return nil
}

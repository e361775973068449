package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// backupID is in the header of a backup: a snapshot that belongs to no directory.
var backupID = fileID{snapshotFile, 0}

// A Source hands write the operations that rebuild a state, in pieces.
type Source func(write func(ops []byte) error) error

// WriteBackup writes source to w as one file. Nothing is written before source
// has something, and a file that was cut short cannot pass for a whole one.
func WriteBackup(w io.Writer, source Source) error { return writeWhole(w, backupID, source) }

func writeWhole(w io.Writer, id fileID, source Source) error {
	buf, salt := newFileHeader(id)
	offset := int64(fileHeaderSize)
	writeFrame := func(ops []byte) error {
		start := len(buf)
		buf = append(append(buf, make([]byte, frameHeaderSize)...), ops...)
		salt.seal(buf[start:], offset, fileHeaderSize)
		offset += int64(len(buf) - start)
		_, err := w.Write(buf)
		buf = buf[:0]
		return err
	}
	err := source(func(ops []byte) error {
		if len(ops) == 0 {
			return nil // an empty frame would mean the end
		}
		return writeFrame(ops)
	})
	if err != nil {
		return err
	}
	return writeFrame(nil)
}

// ReadBackup reads the file of dir that [WriteBackup] wrote.
func (rd Reader) ReadBackup(ctx context.Context, dir Dir, name string) error {
	_, err := rd.start(dir, name).readFile(ctx, name, backupID, false)
	if damage, ok := errors.AsType[*DamageError](err); ok && damage.Offset == 0 {
		damage.Reason = "it does not start as a Penstock backup does"
	}
	return err
}

// A NewDir is an empty data directory, locked, that is about to be filled.
type NewDir struct {
	dir Dir
	io.Closer
}

// Create makes a data directory. It refuses one that already holds data.
func Create(dir Dir) (*NewDir, error) {
	lock, err := dir.Lock()
	if err != nil {
		return nil, err
	}
	l, err := readLayout(dir)
	if err == nil && (!l.empty() || l.records) {
		err = fmt.Errorf("%s already holds data; name a new or empty directory", dir.Path(""))
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &NewDir{dir, lock}, nil
}

// Fill stores source as the directory's first snapshot. The log comes last, so
// that a crash cannot leave a directory that opens with a part of the data.
func (d *NewDir) Fill(source Source) error {
	id := fileID{snapshotFile, 1}
	err := d.writeSnapshot(id, source)
	if err == nil {
		var log *frameFile
		if log, err = createLog(d.dir, id.number); err == nil {
			return log.file.Close()
		}
	}
	for _, name := range []string{fileID{logFile, id.number}.name(), id.name()} {
		_, _ = d.dir.Remove(name), d.dir.Remove(name+draftSuffix) // whichever there are
	}
	return err
}

func (d *NewDir) writeSnapshot(id fileID, source Source) error {
	file, err := d.dir.Create(id.name() + draftSuffix)
	if err != nil {
		return err
	}
	if err := writeWhole(io.NewOffsetWriter(file, 0), id, source); err != nil {
		return errors.Join(err, file.Close())
	}
	return (&frameFile{id: id, file: file}).publish(d.dir)
}

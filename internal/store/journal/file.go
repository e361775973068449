package journal

import (
	"errors"
	"fmt"
)

// A frameFile is a log or a snapshot that is being written.
type frameFile struct {
	id     fileID
	file   File
	salt   salt
	size   int64 // of the whole frames
	synced int64
	old    bool // of an earlier version
	ragged bool // a failed write may have left bytes past size
}

// createDraft starts a file under its draft name.
func createDraft(dir Dir, id fileID) (*frameFile, error) {
	file, err := dir.Create(id.name() + draftSuffix)
	if err != nil {
		return nil, err
	}
	header, salt := newFileHeader(id)
	if _, err := file.WriteAt(header, 0); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &frameFile{id: id, file: file, salt: salt, size: fileHeaderSize, synced: fileHeaderSize}, nil
}

// publish closes a draft and gives it its name, durably.
func (f *frameFile) publish(dir Dir) error {
	if err := errors.Join(f.sync(), f.file.Close()); err != nil {
		return err
	}
	if err := dir.Rename(f.id.name()+draftSuffix, f.id.name()); err != nil {
		return err
	}
	if err := dir.Sync(); err != nil {
		return fmt.Errorf("%w: %w", errSync, err)
	}
	return nil
}

// createLog makes an empty log. A crash leaves either all of it or none.
func createLog(dir Dir, number uint64) (*frameFile, error) {
	f, err := createDraft(dir, fileID{logFile, number})
	if err != nil {
		return nil, err
	}
	return f, f.publishOpen(dir)
}

// publishOpen is publish for a file that is still to be written.
func (f *frameFile) publishOpen(dir Dir) (err error) {
	if err = f.publish(dir); err == nil {
		f.file, err = dir.Open(f.id.name())
	}
	return err
}

// write appends a frame whose first bytes are room for its header.
func (f *frameFile) write(frame []byte) error {
	if f.ragged {
		if err := f.file.Truncate(f.size); err != nil {
			return err
		}
		f.ragged = false
	}
	f.salt.seal(frame, f.size, f.synced)
	if _, err := f.file.WriteAt(frame, f.size); err != nil {
		f.ragged = true
		return err
	}
	f.size += int64(len(frame))
	return nil
}

// mark appends an empty frame. In a log it tells recovery that the frames
// before it were durable; in a snapshot, that the file is whole.
func (f *frameFile) mark() error { return f.write(make([]byte, frameHeaderSize)) }

// errSync is in the chain of every failed fsync. The system may then have
// dropped the data and still report success next time, so none is retried.
var errSync = errors.New("fsync failed")

func (f *frameFile) sync() error {
	if err := f.file.Sync(); err != nil {
		return fmt.Errorf("%w: %w", errSync, err)
	}
	f.synced = f.size
	return nil
}

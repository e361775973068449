package journal

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

const readBuffer = 1 << 20

// A frameReader reads the frames of one file in order.
type frameReader struct {
	path    string
	file    File
	salt    salt
	old     bool // of an earlier version
	size    int64
	offset  int64 // of the next frame
	in      *bufio.Reader
	payload []byte
}

// openReader opens a file, whose header is yet to be read.
func openReader(dir Dir, name string) (*frameReader, error) {
	file, err := dir.Open(name)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &frameReader{path: dir.Path(name), file: file, size: size}, nil
}

// readHeader returns errBadHeader if this is not the file that id names.
func (r *frameReader) readHeader(id fileID) (err error) {
	if r.size < fileHeaderSize {
		return errBadHeader
	}
	header := make([]byte, fileHeaderSize)
	if _, err := r.file.ReadAt(header, 0); err != nil {
		return err
	}
	if r.salt, err = parseFileHeader(header, id); err != nil {
		return fmt.Errorf("%s: %w", r.path, err)
	}
	r.old = le.Uint32(header[8:]) < Version
	r.seek(fileHeaderSize)
	return nil
}

func (r *frameReader) seek(offset int64) {
	r.offset = offset
	r.in = bufio.NewReaderSize(io.NewSectionReader(r.file, offset, r.size-offset), int(min(readBuffer, r.size)))
}

var errBadFrame = errors.New("a frame is cut short or fails its checksum")

// next returns the next payload, which is valid until the following call. It
// returns io.EOF at the end, and errBadFrame with offset left at the frame.
func (r *frameReader) next() ([]byte, error) {
	left := r.size - r.offset
	if left == 0 {
		return nil, io.EOF
	}
	if left < frameHeaderSize {
		return nil, errBadFrame
	}
	var raw [frameHeaderSize]byte
	if _, err := io.ReadFull(r.in, raw[:]); err != nil {
		return nil, fmt.Errorf("read %s: %w", r.path, err)
	}
	header, ok := r.salt.parse(raw[:], r.offset)
	if !ok || header.length > uint64(left-frameHeaderSize) {
		return nil, errBadFrame
	}
	r.payload = slices.Grow(r.payload[:0], int(header.length))[:header.length]
	if _, err := io.ReadFull(r.in, r.payload); err != nil {
		return nil, fmt.Errorf("read %s: %w", r.path, err)
	}
	if crc32.Checksum(r.payload, castagnoli) != header.checksum {
		return nil, errBadFrame
	}
	r.offset += frameHeaderSize + int64(header.length)
	return r.payload, nil
}

// search returns the first offset past the current one at which want accepts
// the bytes of a frame header, or -1.
func (r *frameReader) search(want func(raw []byte, offset int64) bool) (int64, error) {
	buf := make([]byte, min(readBuffer, r.size))
	for base := r.offset + 1; base+frameHeaderSize <= r.size; {
		chunk := buf[:min(int64(len(buf)), r.size-base)]
		if _, err := r.file.ReadAt(chunk, base); err != nil {
			return -1, fmt.Errorf("read %s: %w", r.path, err)
		}
		starts := len(chunk) - frameHeaderSize + 1
		for i := range starts {
			if want(chunk[i:], base+int64(i)) {
				return base + int64(i), nil
			}
		}
		base += int64(starts)
	}
	return -1, nil
}

// torn reports whether the bad frame at the current offset may never have been
// durable: no later frame was written after a sync that covered it.
func (r *frameReader) torn() (bool, error) {
	at, err := r.search(func(raw []byte, offset int64) bool {
		header, ok := r.salt.parse(raw, offset)
		return ok && header.synced > uint64(r.offset)
	})
	return at < 0, err
}

// nextHeader returns where the frames go on after a bad one.
func (r *frameReader) nextHeader() (int64, error) {
	at, err := r.search(func(raw []byte, offset int64) bool {
		_, ok := r.salt.parse(raw, offset)
		return ok
	})
	if at < 0 {
		at = r.size
	}
	return at, err
}

// findSalt recovers the salt of a file whose header is lost, and returns where
// its frames begin. Every frame header implies a salt; the right one also fits
// the frame that follows.
func (r *frameReader) findSalt() (int64, error) {
	next := make([]byte, frameHeaderSize)
	at, err := r.search(func(raw []byte, offset int64) bool {
		if !plausible(raw, offset) || le.Uint64(raw) > uint64(r.size-offset) {
			return false
		}
		r.salt = saltOf(raw, offset)
		end := offset + frameHeaderSize + int64(le.Uint64(raw))
		if _, err := r.file.ReadAt(next, end); err != nil {
			return end == r.size
		}
		_, ok := r.salt.parse(next, end)
		return ok
	})
	if at < 0 {
		at = r.size
	}
	return at, err
}

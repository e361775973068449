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
	size    int64
	offset  int64 // of the next frame
	in      *bufio.Reader
	payload []byte
}

func openReader(dir Dir, id fileID) (*frameReader, error) {
	file, err := dir.Open(id.name())
	if err != nil {
		return nil, err
	}
	r := &frameReader{path: dir.Path(id.name()), file: file}
	if err := r.readHeader(id); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return r, nil
}

func (r *frameReader) readHeader(id fileID) (err error) {
	if r.size, err = r.file.Size(); err != nil {
		return err
	}
	if r.size < fileHeaderSize {
		return r.damage("the file is cut short")
	}
	header := make([]byte, fileHeaderSize)
	if _, err := r.file.ReadAt(header, 0); err != nil {
		return err
	}
	switch r.salt, err = parseFileHeader(header, id); {
	case errors.Is(err, errBadHeader):
		return r.damage(err.Error())
	case err != nil:
		return fmt.Errorf("%s: %w", r.path, err)
	}
	r.seek(fileHeaderSize)
	return nil
}

func (r *frameReader) seek(offset int64) {
	r.offset = offset
	r.in = bufio.NewReaderSize(io.NewSectionReader(r.file, offset, r.size-offset), int(min(readBuffer, r.size)))
}

func (r *frameReader) damage(reason string) error {
	return &DamageError{Path: r.path, Offset: r.offset, Reason: reason}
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

// search returns the offset of the first frame header past the current offset
// that want accepts, or -1.
func (r *frameReader) search(want func(frameHeader) bool) (int64, error) {
	buf := make([]byte, min(readBuffer, r.size))
	for base := r.offset + 1; base+frameHeaderSize <= r.size; {
		chunk := buf[:min(int64(len(buf)), r.size-base)]
		if _, err := r.file.ReadAt(chunk, base); err != nil {
			return -1, fmt.Errorf("read %s: %w", r.path, err)
		}
		starts := len(chunk) - frameHeaderSize + 1
		for i := range starts {
			if header, ok := r.salt.parse(chunk[i:], base+int64(i)); ok && want(header) {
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
	at, err := r.search(func(h frameHeader) bool { return h.synced > uint64(r.offset) })
	return at < 0, err
}

// Package codec reads and writes the fields that stored state is made of:
// varints and length-prefixed bytes.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed means the bytes are not what their reader expected.
var ErrMalformed = errors.New("malformed stored data")

// AppendInt appends n as a zigzag varint.
func AppendInt(buf []byte, n int64) []byte { return binary.AppendVarint(buf, n) }

// AppendBytes appends the length of b as an unsigned varint, then b.
func AppendBytes[T ~string | ~[]byte](buf []byte, b T) []byte {
	return append(binary.AppendUvarint(buf, uint64(len(b))), b...)
}

// A Reader takes fields off the front of a buffer without copying. After a
// failure every read returns zero, so one call of Err at the end is enough.
type Reader struct {
	buf    []byte
	failed bool
}

// NewReader returns a reader of buf.
func NewReader(buf []byte) Reader { return Reader{buf: buf} }

// More reports whether bytes remain.
func (r *Reader) More() bool { return len(r.buf) > 0 }

// Err returns [ErrMalformed] if a read ran past the end or met a bad varint.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if len(r.buf) == 0 {
		r.fail()
		return 0
	}
	b := r.buf[0]
	r.buf = r.buf[1:]
	return b
}

// Int reads what [AppendInt] wrote.
func (r *Reader) Int() int64 {
	n, size := binary.Varint(r.buf)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.buf = r.buf[size:]
	return n
}

// Bytes reads what [AppendBytes] wrote.
func (r *Reader) Bytes() []byte {
	n, size := binary.Uvarint(r.buf)
	if size <= 0 || n > uint64(len(r.buf)-size) {
		r.fail()
		return nil
	}
	end := size + int(n)
	b := r.buf[size:end:end]
	r.buf = r.buf[end:]
	return b
}

// Rest reads all that remains.
func (r *Reader) Rest() []byte {
	b := r.buf
	r.buf = nil
	return b
}

func (r *Reader) fail() { r.buf, r.failed = nil, true }

package archive

import (
	"errors"
	"sync"
)

// A spreadFile gathers small writes, and syncs as it goes so that no fsync of the
// log has to queue behind much of it.
type spreadFile struct {
	*file
	buf    *[spreadSize]byte // nil while there is nothing in it
	filled int
}

const spreadSize = 1 << 20

var spreadBuffers = sync.Pool{New: func() any { return new([spreadSize]byte) }}

func (f *spreadFile) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		if f.buf == nil {
			f.buf = spreadBuffers.Get().(*[spreadSize]byte)
		}
		copied := copy(f.buf[f.filled:], p[n:])
		if n, f.filled = n+copied, f.filled+copied; f.filled == spreadSize {
			err = f.Sync()
		}
	}
	return n, err
}

func (f *spreadFile) flush() error {
	if f.buf == nil {
		return nil
	}
	_, err := f.file.Write(f.buf[:f.filled])
	spreadBuffers.Put(f.buf)
	f.buf, f.filled = nil, 0
	return err
}

func (f *spreadFile) Sync() error {
	if err := f.flush(); err != nil {
		return err
	}
	return f.file.Sync()
}

func (f *spreadFile) SyncData() error { return f.Sync() }
func (f *spreadFile) Close() error    { return errors.Join(f.flush(), f.file.Close()) }

package archive

import (
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/penstock-gateway/penstock/internal/store/journal"
)

const (
	filePrefix = journal.RecordsPrefix
	tableExt   = ".sst"
	draftExt   = ".dbtmp"
)

func fileName(name string) string { return filePrefix + path.Base(name) }

// list returns the files of the archive in dir, as Pebble names them.
func list(dir journal.Dir) (names []string, err error) {
	all, err := dir.List()
	for _, name := range all {
		if own, ok := strings.CutPrefix(name, filePrefix); ok {
			names = append(names, own)
		}
	}
	return names, err
}

// Remove deletes the files of the archive in dir.
func Remove(dir journal.Dir) error {
	names, err := list(dir)
	for _, name := range names {
		err = errors.Join(err, dir.Remove(fileName(name)))
	}
	return err
}

// files shows Pebble the files of a [journal.Dir] that have the prefix, as a
// file system with one directory.
type files struct {
	dir      journal.Dir
	changing sync.RWMutex // read-held during a change
	frozen   atomic.Bool  // no change is let through
	failed   atomic.Bool  // a change failed since the last file was created
}

var errFrozen = errors.New("the records on disk take no writes until they are opened again")

// freeze returns once no change is under way or will be made.
func (f *files) freeze() {
	f.changing.Lock()
	defer f.changing.Unlock()
	f.frozen.Store(true)
}

func (f *files) change(do func() error) error {
	f.changing.RLock()
	defer f.changing.RUnlock()
	err := errFrozen
	if !f.frozen.Load() {
		err = do()
	}
	if err != nil {
		f.failed.Store(true)
	}
	return err
}

// retryPause slows Pebble down, which repeats a failed compaction at once.
const retryPause = 100 * time.Millisecond

func (f *files) Create(name string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	if path.Ext(name) == ".log" { // nothing is ever logged
		return &file{File: nothing{}, files: f}, nil
	}
	if f.failed.Swap(false) {
		time.Sleep(retryPause)
	}
	created := &file{files: f}
	err := f.change(func() (err error) {
		if err = f.beforeMarker(name); err == nil {
			created.File, err = f.dir.Create(fileName(name))
		}
		return err
	})
	if ext := path.Ext(name); err == nil && (ext == tableExt || ext == draftExt) {
		return &spreadFile{file: created}, nil
	}
	return created, err
}

// beforeMarker orders a change to a marker, which names the current manifest,
// after the changes before it.
func (f *files) beforeMarker(name string) error {
	if strings.HasPrefix(path.Base(name), "marker.") {
		return f.dir.Sync()
	}
	return nil
}

func (f *files) Open(name string, _ ...vfs.OpenOption) (vfs.File, error) {
	opened, err := f.dir.Open(fileName(name))
	if err != nil {
		return nil, err
	}
	return &file{File: opened, files: f}, nil
}

func (f *files) OpenDir(string) (vfs.File, error) {
	return &file{File: directory{dir: f.dir}, files: f}, nil
}

func (f *files) Remove(name string) error {
	return f.change(func() error {
		err := f.beforeMarker(name)
		if err == nil {
			err = f.dir.Remove(fileName(name))
		}
		if errors.Is(err, fs.ErrNotExist) { // a log, or what Link has moved
			return nil
		}
		return err
	})
}

func (f *files) Rename(from, to string) error {
	return f.change(func() error { return f.dir.Rename(fileName(from), fileName(to)) })
}

// Link only serves ingestion, which removes the old name next.
func (f *files) Link(from, to string) error { return f.Rename(from, to) }

func (f *files) Stat(name string) (vfs.FileInfo, error) {
	if path.Clean(name) == "." {
		return fileInfo{}, nil
	}
	opened, err := f.Open(name)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return opened.Stat()
}

func (f *files) ReuseForWrite(_, name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return f.Create(name, c) // only logs are reused
}

func (f *files) List(string) ([]string, error)    { return list(f.dir) }
func (*files) MkdirAll(string, fs.FileMode) error { return nil }
func (*files) Lock(string) (io.Closer, error)     { return nothing{}, nil } // the directory is locked
func (*files) PathBase(name string) string        { return path.Base(name) }
func (*files) PathJoin(parts ...string) string    { return path.Join(parts...) }
func (*files) PathDir(name string) string         { return path.Dir(name) }
func (*files) Unwrap() vfs.FS                     { return nil }
func (*files) RemoveAll(string) error             { return errors.ErrUnsupported }

func (*files) GetDiskUsage(string) (vfs.DiskUsage, error) { return vfs.DiskUsage{}, vfs.ErrUnsupported }

func (*files) OpenReadWrite(string, vfs.DiskWriteCategory, ...vfs.OpenOption) (vfs.File, error) {
	return nil, errors.ErrUnsupported
}

// A file is a [journal.File] with a position.
type file struct {
	journal.File
	files  *files
	offset int64
}

func (f *file) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.offset)
	if f.offset += int64(n); n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (f *file) Write(p []byte) (n int, err error) {
	err = f.files.change(func() (err error) {
		n, err = f.WriteAt(p, f.offset)
		return err
	})
	f.offset += int64(n)
	return n, err
}

func (f *file) Stat() (vfs.FileInfo, error) {
	size, err := f.Size()
	return fileInfo{size: size}, err
}

func (f *file) Sync() error                { return f.files.change(f.File.Sync) }
func (f *file) SyncData() error            { return f.Sync() }
func (*file) SyncTo(int64) (bool, error)   { return false, nil }
func (*file) Preallocate(_, _ int64) error { return nil }
func (*file) Prefetch(_, _ int64) error    { return nil }
func (*file) Fd() uintptr                  { return vfs.InvalidFd }

// A fileInfo knows only the size, which is all that Pebble asks.
type fileInfo struct {
	fs.FileInfo
	size int64
}

func (i fileInfo) Size() int64          { return i.size }
func (fileInfo) IsDir() bool            { return false }
func (fileInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }

// nothing is a file that stays empty.
type nothing struct{}

func (nothing) ReadAt([]byte, int64) (int, error)      { return 0, io.EOF }
func (nothing) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }
func (nothing) Size() (int64, error)                   { return 0, nil }
func (nothing) Truncate(int64) error                   { return nil }
func (nothing) Sync() error                            { return nil }
func (nothing) Close() error                           { return nil }

type directory struct {
	nothing
	dir journal.Dir
}

func (d directory) Sync() error { return d.dir.Sync() }

package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/gofrs/flock"
)

// A Dir is the directory that holds a journal. Tests put a disk that fails or
// loses power behind it.
type Dir interface {
	// Path returns the path of a file, for messages.
	Path(name string) string

	// Lock keeps other processes out until the result is closed.
	Lock() (io.Closer, error)

	List() ([]string, error)
	Open(name string) (File, error)
	Create(name string) (File, error) // empties a file that exists
	Rename(from, to string) error
	Remove(name string) error

	// Sync makes the creation, renaming and removal of files durable.
	Sync() error
}

// A File is a file of a [Dir].
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	Sync() error
}

// OSDir is a [Dir] of the file system. Lock creates it.
type OSDir string

const lockName = "lock"

// Path implements [Dir].
func (d OSDir) Path(name string) string { return filepath.Join(string(d), name) }

// Lock implements [Dir].
func (d OSDir) Lock() (io.Closer, error) {
	if err := d.create(); err != nil {
		return nil, err
	}
	lock := flock.New(d.Path(lockName))
	switch ok, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock data directory: %w", err)
	case !ok:
		return nil, fmt.Errorf("data directory %s: %w", string(d), ErrLocked)
	}
	return lock, nil
}

// create makes the directory and its missing parents, durably.
func (d OSDir) create() error {
	path := filepath.Clean(string(d))
	switch info, err := os.Stat(path); {
	case err == nil && info.IsDir():
		return nil
	case err == nil:
		return fmt.Errorf("data directory %s is a file", path)
	case !errors.Is(err, os.ErrNotExist) || filepath.Dir(path) == path:
		return err
	}
	parent := OSDir(filepath.Dir(path))
	if err := parent.create(); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return parent.Sync()
}

// List implements [Dir].
func (d OSDir) List() ([]string, error) {
	entries, err := os.ReadDir(string(d))
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

// Open implements [Dir].
func (d OSDir) Open(name string) (File, error) { return d.open(name, os.O_RDWR) }

// Create implements [Dir].
func (d OSDir) Create(name string) (File, error) {
	return d.open(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
}

func (d OSDir) open(name string, flags int) (File, error) {
	f, err := os.OpenFile(d.Path(name), flags, 0o600)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

// Rename implements [Dir].
func (d OSDir) Rename(from, to string) error { return os.Rename(d.Path(from), d.Path(to)) }

// Remove implements [Dir].
func (d OSDir) Remove(name string) error { return os.Remove(d.Path(name)) }

// Sync implements [Dir].
func (d OSDir) Sync() error {
	if runtime.GOOS == "windows" { // which cannot sync a directory
		return nil
	}
	f, err := os.Open(string(d))
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// ReadOnlyDir is an [OSDir] for a [Reader]. It creates nothing and needs no
// permission to write.
type ReadOnlyDir struct{ OSDir }

// Lock implements [Dir]. Readers do not keep each other out.
func (d ReadOnlyDir) Lock() (io.Closer, error) {
	lock := flock.New(d.Path(lockName), flock.SetFlag(os.O_RDONLY))
	switch ok, err := lock.TryRLock(); {
	case errors.Is(err, os.ErrNotExist): // no server has run here
	case err != nil:
		return nil, fmt.Errorf("lock data directory: %w", err)
	case !ok:
		return nil, fmt.Errorf("data directory %s: %w", string(d.OSDir), ErrLocked)
	}
	return lock, nil
}

// Open implements [Dir].
func (d ReadOnlyDir) Open(name string) (File, error) { return d.open(name, os.O_RDONLY) }

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// outOfSpace reports whether err goes away when space is freed.
func outOfSpace(err error) bool {
	// Windows has codes of its own: ERROR_HANDLE_DISK_FULL and ERROR_DISK_FULL.
	if runtime.GOOS == "windows" && (errors.Is(err, syscall.Errno(39)) || errors.Is(err, syscall.Errno(112))) {
		return true
	}
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

// outOfFiles reports whether err goes away when a file or connection is closed.
func outOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

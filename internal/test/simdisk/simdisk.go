// Package simdisk is a directory in memory that behaves as a disk may: it
// fills up, fails, and after a loss of power keeps only what was synced plus an
// arbitrary part of the rest.
package simdisk

import (
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"

	"github.com/penstock-gateway/penstock/internal/store/journal"
)

// A Disk meets [journal.Dir].
type Disk struct {
	mu      sync.Mutex
	names   map[string]*inode
	durable map[string]*inode // the names as last synced
	renames []nameChange      // since then
	space   int               // negative means no end
	locked  bool
	hook    Hook
}

// A Hook is called before each change to the disk, with the name of the method
// and of the file. An error fails the change. The hook may call the disk.
type Hook func(op, name string) error

type nameChange struct {
	remove, add string
	node        *inode
}

type inode struct{ data, synced []byte }

// New returns an empty disk.
func New() *Disk { return &Disk{names: map[string]*inode{}, durable: map[string]*inode{}, space: -1} }

// SetHook replaces the hook.
func (d *Disk) SetHook(hook Hook) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// SetFree leaves room for this many more bytes; negative lifts the limit.
func (d *Disk) SetFree(bytes int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.space = -1; bytes >= 0 {
		d.space = d.used() + bytes
	}
}

func (d *Disk) used() (bytes int) {
	for _, node := range d.names {
		bytes += len(node.data)
	}
	return bytes
}

// Files returns a copy of every file.
func (d *Disk) Files() map[string][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := map[string][]byte{}
	for name, node := range d.names {
		files[name] = slices.Clone(node.data)
	}
	return files
}

// With returns a disk that holds these files, all synced.
func With(files map[string][]byte) *Disk {
	d := New()
	for name, data := range files {
		d.names[name] = &inode{data: slices.Clone(data), synced: slices.Clone(data)}
	}
	d.durable = maps.Clone(d.names)
	return d
}

// AfterPowerLoss returns what the disk could hold if the power failed now.
func (d *Disk) AfterPowerLoss(rng *rand.Rand) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	names := maps.Clone(d.durable)
	for _, change := range d.renames {
		if rng.IntN(2) == 0 {
			change.apply(names)
		}
	}
	files := map[string][]byte{}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		files[name] = names[name].tear(rng)
	}
	return With(files)
}

const sector = 16

// tear keeps what was synced. Each other sector, in any order, is written, left
// as it was or filled with noise.
func (n *inode) tear(rng *rand.Rand) []byte {
	same := 0
	for same < min(len(n.data), len(n.synced)) && n.data[same] == n.synced[same] {
		same++
	}
	size := same + rng.IntN(max(len(n.data), len(n.synced))-same+1)
	if rng.IntN(2) == 0 {
		size = len(n.data)
	}
	torn := make([]byte, size)
	copy(torn, n.synced)
	for start := same; start < min(size, len(n.data)); start += sector {
		end := min(start+sector, size, len(n.data))
		switch rng.IntN(12) {
		case 0:
		case 1:
			for i := start; i < end; i++ {
				torn[i] = byte(rng.Uint32())
			}
		default:
			copy(torn[start:end], n.data[start:])
		}
	}
	return torn
}

func (c nameChange) apply(names map[string]*inode) {
	delete(names, c.remove)
	if c.node != nil {
		names[c.add] = c.node
	}
}

// change runs the hook, and then do under the lock.
func (d *Disk) change(op, name string, do func() error) error {
	d.mu.Lock()
	hook := d.hook
	d.mu.Unlock()
	if hook != nil {
		if err := hook(op, name); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return do()
}

func (d *Disk) changeName(c nameChange) error {
	if c.remove != "" && d.names[c.remove] == nil {
		return fs.ErrNotExist
	}
	c.apply(d.names)
	d.renames = append(d.renames, c)
	return nil
}

// Path implements [journal.Dir].
func (d *Disk) Path(name string) string { return name }

// Lock implements [journal.Dir].
func (d *Disk) Lock() (io.Closer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.locked {
		return nil, journal.ErrLocked
	}
	d.locked = true
	return unlocker{d}, nil
}

type unlocker struct{ disk *Disk }

func (u unlocker) Close() error {
	u.disk.mu.Lock()
	defer u.disk.mu.Unlock()
	u.disk.locked = false
	return nil
}

// List implements [journal.Dir].
func (d *Disk) List() ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.names)), nil
}

// Open implements [journal.Dir].
func (d *Disk) Open(name string) (journal.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.names[name] == nil {
		return nil, fs.ErrNotExist
	}
	return &file{d, name, d.names[name]}, nil
}

// Create implements [journal.Dir].
func (d *Disk) Create(name string) (journal.File, error) {
	node := new(inode)
	err := d.change("Create", name, func() error { return d.changeName(nameChange{add: name, node: node}) })
	return &file{d, name, node}, err
}

// Rename implements [journal.Dir].
func (d *Disk) Rename(from, to string) error {
	return d.change("Rename", to, func() error { return d.changeName(nameChange{from, to, d.names[from]}) })
}

// Remove implements [journal.Dir].
func (d *Disk) Remove(name string) error {
	return d.change("Remove", name, func() error { return d.changeName(nameChange{remove: name}) })
}

// Sync implements [journal.Dir].
func (d *Disk) Sync() error {
	return d.change("Sync", "", func() error {
		d.durable, d.renames = maps.Clone(d.names), nil
		return nil
	})
}

type file struct {
	disk *Disk
	name string
	node *inode
}

func (f *file) Close() error { return nil }

func (f *file) Size() (int64, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return int64(len(f.node.data)), nil
}

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	n := copy(p, f.node.data[min(int(offset), len(f.node.data)):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// WriteAt writes as much as there is room for.
func (f *file) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.disk.change("WriteAt", f.name, func() (err error) {
		end := int(offset) + len(p)
		if d := f.disk; d.space >= 0 && end-len(f.node.data) > d.space-d.used() {
			end, err = max(len(f.node.data)+d.space-d.used(), int(offset)), syscall.ENOSPC
		}
		f.resize(max(end, len(f.node.data)))
		n = copy(f.node.data[offset:end], p)
		return err
	})
	return n, err
}

func (f *file) resize(size int) {
	data := f.node.data
	f.node.data = append(data[:min(size, len(data))], make([]byte, max(size-len(data), 0))...)
}

func (f *file) Truncate(size int64) error {
	return f.disk.change("Truncate", f.name, func() error {
		f.resize(int(size))
		return nil
	})
}

func (f *file) Sync() error {
	return f.disk.change("Sync", f.name, func() error {
		f.node.synced = append(f.node.synced[:0], f.node.data...)
		return nil
	})
}

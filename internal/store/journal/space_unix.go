//go:build linux || darwin

package journal

import "golang.org/x/sys/unix"

// Space returns the bytes that this process may still write to the directory's
// file system, and its size.
func (d OSDir) Space() (free, total int64, err error) {
	var fs unix.Statfs_t
	err = unix.Statfs(string(d), &fs)
	return int64(fs.Bavail * uint64(fs.Bsize)), int64(fs.Blocks * uint64(fs.Bsize)), err
}

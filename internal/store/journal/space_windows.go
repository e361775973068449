package journal

import "golang.org/x/sys/windows"

// Space returns the bytes that this process may still write to the directory's
// file system, and its size.
func (d OSDir) Space() (free, total int64, err error) {
	path, err := windows.UTF16PtrFromString(string(d))
	if err != nil {
		return 0, 0, err
	}
	var available, size uint64
	err = windows.GetDiskFreeSpaceEx(path, &available, &size, nil)
	return int64(available), int64(size), err
}

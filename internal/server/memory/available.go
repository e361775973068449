// Package memory fits the process to the memory that it may use: it finds out
// how much there is, and keeps the Go runtime in proportion to the store.
package memory

import (
	"io/fs"
	"path"
	"strconv"
	"strings"
)

const (
	// defaultPercent leaves room for a process of twice the store's size.
	defaultPercent = 40

	// fallback is the default where the system does not say what it has.
	fallback = 512 << 20
)

// DefaultLimit returns the limit for a store that was given none: a share of the
// container's memory or the machine's. Root is the root of the file system.
func DefaultLimit(root fs.FS) int64 {
	if total := available(root); total > 0 {
		return max(total/100*defaultPercent>>20, 1) << 20
	}
	return fallback
}

// available returns the tightest of Linux's bounds on this process, or zero.
func available(root fs.FS) (least int64) {
	consider := func(number string, unit int64) {
		n, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64) // fails for "max"
		if n *= unit; err == nil && n > 0 && (least == 0 || n < least) {
			least = n
		}
	}
	for line := range strings.Lines(read(root, "proc/meminfo")) {
		if fields := strings.Fields(line); len(fields) == 3 && fields[0] == "MemTotal:" {
			consider(fields[1], 1024)
		}
	}
	for line := range strings.Lines(read(root, "proc/self/cgroup")) {
		for _, file := range limitFiles(strings.TrimSpace(line)) {
			consider(read(root, file), 1)
		}
	}
	return least
}

// limitFiles returns where the limits of a control group may be, given its line
// in /proc/self/cgroup. Those of the groups above it apply too, and a container
// may see its own group at the top.
func limitFiles(line string) (files []string) {
	_, rest, _ := strings.Cut(line, ":")
	controllers, group, _ := strings.Cut(rest, ":")
	mount, name := "sys/fs/cgroup", "memory.max"
	if controllers != "" { // version 1
		if !strings.Contains(","+controllers+",", ",memory,") {
			return nil
		}
		mount, name = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
	}
	for group = path.Clean("/" + group); ; group = path.Dir(group) {
		if files = append(files, path.Join(mount, group, name)); group == "/" {
			return files
		}
	}
}

func read(root fs.FS, name string) string {
	data, _ := fs.ReadFile(root, name) // a file that is missing sets no bound
	return string(data)
}

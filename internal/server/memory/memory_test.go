package memory

import (
	"slices"
	"testing"
	"testing/fstest"
)

func TestDefaultLimit(t *testing.T) {
	const machine, gib = "MemFree: 1 kB\nMemTotal:       10485760 kB\n", "1073741824\n"
	for name, c := range map[string]struct {
		files map[string]string
		mib   int64
	}{
		"not Linux":   {nil, 512},
		"a machine":   {map[string]string{"proc/meminfo": machine, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, 4095},
		"a container": {map[string]string{"proc/meminfo": machine, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": gib}, 409},
		"a group above": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "0::/pod/app\n",
			"sys/fs/cgroup/pod/app/memory.max": "max\n", "sys/fs/cgroup/pod/memory.max": gib,
		}, 409},
		"version 1 under the host's name": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/1f\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": gib,
		}, 409},
		"version 1 without a limit": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
		}, 4095},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := DefaultLimit(root); got != c.mib<<20 {
			t.Errorf("%s: %d MiB, want %d", name, got>>20, c.mib)
		}
	}
}

func TestMemoryIsReleasedOnceAFallHasEnded(t *testing.T) {
	var tr trend
	var released []int
	for i, mib := range []int64{4, 0, 0, 100, 70, 70, 40, 10, 10, 10, 12} {
		if tr.shrunk(mib << 20) {
			released = append(released, i)
		}
	}
	if !slices.Equal(released, []int{8}) {
		t.Errorf("released at steps %v, want only at 8", released)
	}
}

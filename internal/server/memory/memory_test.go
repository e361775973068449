package memory

import (
	"slices"
	"testing"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

func TestTheDefaultIsAShareOfTheTightestBound(t *testing.T) {
	machine, container := memlimit.Limit(10<<30), memlimit.Limit(1<<30)
	none := func() (uint64, error) { return 0, memlimit.ErrNoLimit }
	for name, c := range map[string]struct{ got, mib int64 }{
		"a machine":                    {shareOf(machine, none), 4095},
		"a container":                  {shareOf(machine, container), 409},
		"a container larger than that": {shareOf(container, machine), 409},
		"no bound":                     {shareOf(none, none), 512},
	} {
		if c.got != c.mib<<20 {
			t.Errorf("%s: %d MiB, want %d", name, c.got>>20, c.mib)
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

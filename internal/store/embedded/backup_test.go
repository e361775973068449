package embedded_test

import (
	"io"
	"strings"
	"testing"

	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A dawdler lets other work happen before it takes each piece of a backup.
type dawdler func()

func (meanwhile dawdler) Write(p []byte) (int, error) {
	meanwhile()
	return len(p), nil
}

func TestASlowBackupIsGivenUp(t *testing.T) {
	for what, opts := range map[string]embedded.Options{
		"holds too many old values": {MaxMemory: 6 << 20},
		"keeps a snapshot waiting":  {Dir: simdisk.New(), Relaxed: true, SnapshotAfter: 1 << 20},
	} {
		s := open(t, opts)
		overwrite := func(letter string) {
			for i := range 1000 {
				testkit.NoError(t, s.set(name(i%200), strings.Repeat(letter, 10_000), 0))
			}
		}
		overwrite("a")
		testkit.NoError(t, s.Snapshot(t.Context()))
		if err := s.Backup(t.Context(), dawdler(func() { overwrite("b") })); err == nil || !strings.Contains(err.Error(), "too slowly") {
			t.Errorf("a backup that %s: %v", what, err)
		}
		var next strings.Builder
		testkit.NoError(t, s.Backup(t.Context(), &next))
		if got := strings.Count(next.String(), strings.Repeat("b", 10_000)); got != 200 {
			t.Errorf("the next backup holds %d values", got)
		}
	}
}

func TestBackupNeedsNoDisk(t *testing.T) {
	disk := simdisk.New()
	s := open(t, embedded.Options{Dir: disk})
	disk.SetFree(0)
	if s.set("k", "v", 0) == nil {
		t.Fatal("the disk is not full")
	}
	testkit.NoError(t, s.Backup(t.Context(), io.Discard))
}

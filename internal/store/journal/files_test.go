package journal_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A crowdedDir has no file descriptor for one kind of call, so many times.
type crowdedDir struct {
	*simdisk.Disk
	call     string
	refusals atomic.Int64
}

func (d *crowdedDir) refuses(call string) bool { return call == d.call && d.refusals.Add(-1) >= 0 }

func (d *crowdedDir) Create(name string) (journal.File, error) {
	if d.refuses("create") {
		return nil, syscall.EMFILE
	}
	return d.Disk.Create(name)
}

func (d *crowdedDir) Open(name string) (journal.File, error) {
	if d.refuses("open") {
		return nil, syscall.ENFILE
	}
	return d.Disk.Open(name)
}

func (d *crowdedDir) Sync() error {
	if d.refuses("sync") {
		return syscall.EMFILE
	}
	return d.Disk.Sync()
}

func TestRunningOutOfFilesIsNoDiskFailure(t *testing.T) {
	for _, call := range []string{"create", "sync", "open"} {
		t.Run(call, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				dir := &crowdedDir{Disk: simdisk.New(), call: call}
				tp := open(t, dir)
				defer func() { testkit.NoError(t, tp.Close()) }()
				wantDurable := func() {
					t.Helper()
					if got := recovered(t, dir.AfterPowerLoss(rand.New(rand.NewPCG(1, 2)))); got != tp.text {
						t.Errorf("recovered %q, want %q", got, tp.text)
					}
				}
				testkit.NoError(t, tp.add("a;"))

				dir.refusals.Store(3)
				err := tp.snapshot(func() { testkit.NoError(t, tp.add("b;")) })
				if givenUp := call == "create"; errors.Is(err, syscall.EMFILE) != givenUp || !givenUp && err != nil {
					t.Errorf("snapshot: %v", err)
				}
				testkit.NoError(t, tp.add("c;"))
				wantDurable()

				dir.refusals.Store(0)
				testkit.NoError(t, tp.snapshot(func() { testkit.NoError(t, tp.add("d;")) }))
				wantDurable()
				if strings.Contains(tp.logs.String(), "disk") {
					t.Errorf("the disk was blamed: %s", tp.logs)
				}
			})
		})
	}
}

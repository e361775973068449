package journal_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A tape is a journal whose state is the text of all its operations.
type tape struct {
	*journal.Journal
	t    *testing.T
	text string
	logs *bytes.Buffer
}

func tryOpen(t *testing.T, dir journal.Dir) (*tape, error) {
	tp := &tape{t: t, logs: new(bytes.Buffer)}
	var err error
	tp.Journal, err = journal.Open(dir, journal.Options{Logger: slog.New(slog.NewTextHandler(tp.logs, nil))}, func(p []byte) error {
		tp.text += string(p)
		return nil
	})
	return tp, err
}

func open(t *testing.T, dir journal.Dir) *tape {
	t.Helper()
	tp, err := tryOpen(t, dir)
	testkit.NoError(t, err)
	return tp
}

func (tp *tape) add(op string) error {
	tp.text += op
	return tp.Sync(tp.t.Context(), tp.Append([]byte(op)))
}

func (tp *tape) snapshot(between func()) error {
	s, text := tp.Cut(), tp.text
	between()
	if err := s.Write(tp.t.Context(), []byte(text)); err != nil {
		s.Abort()
		return err
	}
	return s.Commit(tp.t.Context())
}

func recovered(t *testing.T, dir journal.Dir) string {
	t.Helper()
	tp := open(t, dir)
	testkit.NoError(t, tp.Close())
	return tp.text
}

func TestRealDirectory(t *testing.T) {
	dir := journal.OSDir(filepath.Join(t.TempDir(), "new", "data"))
	tp := open(t, dir)
	if _, err := tryOpen(t, dir); !errors.Is(err, journal.ErrLocked) {
		t.Errorf("second open: %v, want ErrLocked", err)
	}
	testkit.NoError(t, tp.add("a;"))
	testkit.NoError(t, tp.snapshot(func() { testkit.NoError(t, tp.add("b;")) }))
	tp.Append([]byte("lazy;"))
	testkit.NoError(t, tp.Close())

	if got := recovered(t, dir); got != "a;b;lazy;" {
		t.Errorf("recovered %q", got)
	}
	names, _ := dir.List()
	if want := []string{"0000000000000002.log", "0000000000000002.snapshot", "lock"}; !slices.Equal(names, want) {
		t.Errorf("files %v, want %v", names, want)
	}

	file := filepath.Join(t.TempDir(), "file")
	testkit.NoError(t, os.WriteFile(file, nil, 0o600))
	if _, err := tryOpen(t, journal.OSDir(file)); err == nil || !strings.Contains(err.Error(), "is a file") {
		t.Errorf("opening a file: %v", err)
	}
}

func TestWaitersShareOneSync(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New()
		tp := open(t, disk)
		var syncs atomic.Int32
		disk.SetHook(func(op, _ string) error {
			if op == "Sync" {
				syncs.Add(1)
				time.Sleep(time.Millisecond)
			}
			return nil
		})
		var wg sync.WaitGroup
		for range 500 {
			wg.Go(func() {
				if err := tp.Sync(t.Context(), tp.Append([]byte("x"))); err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if n := syncs.Load(); n > 2 {
			t.Errorf("500 callers took %d syncs", n)
		}
		testkit.NoError(t, tp.Close())
	})
}

// Power fails before every single change to the disk, several times over.
func TestPowerLossAtEveryStep(t *testing.T) {
	type crash struct {
		disk  *simdisk.Disk
		step  string
		acked int64
	}
	var (
		mu      sync.Mutex
		crashes []crash
		acked   atomic.Int64
		rng     = rand.New(rand.NewPCG(1, 1))
		disk    = simdisk.New()
	)
	disk.SetHook(func(op, name string) error {
		mu.Lock()
		defer mu.Unlock()
		for range 12 {
			before := acked.Load()
			crashes = append(crashes, crash{disk.AfterPowerLoss(rng), op + " " + name, before})
		}
		return nil
	})
	var tp *tape
	add := func() {
		tp.Append([]byte("lazy;"))
		tp.text += "lazy;"
		testkit.NoError(t, tp.add(fmt.Sprintf("%d%s;", len(tp.text), strings.Repeat("x", 40))))
		acked.Store(int64(len(tp.text)))
	}
	for range 3 {
		tp = open(t, disk)
		add()
		testkit.NoError(t, tp.snapshot(add))
		add()
		testkit.NoError(t, tp.Close())
	}

	for _, c := range crashes {
		got := recovered(t, c.disk)
		if int64(len(got)) < c.acked || !strings.HasPrefix(tp.text, got) || got != "" && !strings.HasSuffix(got, ";") {
			t.Fatalf("power lost before %s with %d bytes acknowledged: recovered %q", c.step, c.acked, got)
		}
		if again := recovered(t, c.disk); again != got {
			t.Fatalf("after %s a second start recovered %q, the first %q", c.step, again, got)
		}
	}
}

func history(t *testing.T) (files map[string][]byte, text string) {
	disk := simdisk.New()
	tp := open(t, disk)
	testkit.NoError(t, tp.add("one;"))
	testkit.NoError(t, tp.snapshot(func() { testkit.NoError(t, tp.add("two;")) }))
	tp.Cut().Abort()
	testkit.NoError(t, tp.add("three;"))
	testkit.NoError(t, tp.add("four;"))
	testkit.NoError(t, tp.Close())
	return disk.Files(), tp.text
}

func TestEveryFlippedByteIsNoticed(t *testing.T) {
	files, text := history(t)
	for name, data := range files {
		for i := range data {
			data[i] ^= 0x10
			tp, err := tryOpen(t, simdisk.With(files))
			data[i] ^= 0x10
			if damage, ok := errors.AsType[*journal.DamageError](err); ok {
				if damage.Path != name || damage.Offset > int64(i) {
					t.Errorf("byte %d of %s: %v", i, name, err)
				}
				continue
			}
			// Only the empty frame at the very end passes for a tear, and it holds nothing.
			testkit.NoError(t, err)
			testkit.NoError(t, tp.Close())
			if tp.text != text || !strings.Contains(tp.logs.String(), "dropping the end") {
				t.Errorf("byte %d of %s: recovered %q and logged %q", i, name, tp.text, tp.logs)
			}
		}
	}
}

func TestMissingOrShortFilesAreDamage(t *testing.T) {
	files, _ := history(t)
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names[:len(names)-1] {
		for _, cut := range []int{-1, 0, 24} {
			damaged := maps.Clone(files)
			if delete(damaged, name); cut > 0 {
				damaged[name] = files[name][:len(files[name])-cut]
			} else if cut == 0 {
				damaged[name] = nil
			}
			_, err := tryOpen(t, simdisk.With(damaged))
			if _, ok := errors.AsType[*journal.DamageError](err); !ok || !strings.Contains(err.Error(), "penstock repair") {
				t.Errorf("%s cut by %d: %v, want damage and advice", name, cut, err)
			}
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	files, _ := history(t)
	for _, data := range files {
		binary.LittleEndian.PutUint32(data[8:], journal.Version+1)
		binary.LittleEndian.PutUint32(data[28:], crc32.Checksum(data[:28], crc32.MakeTable(crc32.Castagnoli)))
	}
	if _, err := tryOpen(t, simdisk.With(files)); !errors.Is(err, journal.ErrNewer) {
		t.Errorf("got %v, want ErrNewer", err)
	}
}

func TestFullDiskRecovers(t *testing.T) {
	for free := range 120 {
		synctest.Test(t, func(t *testing.T) {
			disk := simdisk.New()
			tp := open(t, disk)
			testkit.NoError(t, tp.add("before;"))
			disk.SetFree(free)
			snapshotErr := tp.snapshot(func() { synctest.Wait() })
			err := tp.add(strings.Repeat("x", 200) + ";")
			if !errors.Is(err, core.ErrUnavailable) || !errors.Is(tp.Err(), core.ErrFull) || snapshotErr == nil {
				t.Fatalf("with %d bytes free: write %v, health %v, snapshot %v", free, err, tp.Err(), snapshotErr)
			}
			if got := recovered(t, simdisk.With(disk.Files())); got != "before;" {
				t.Errorf("a crash on a full disk recovered %q", got)
			}

			disk.SetFree(-1)
			tp.Flush()
			synctest.Wait()
			testkit.NoError(t, tp.Err())
			testkit.NoError(t, tp.add("after;"))
			testkit.NoError(t, tp.Close())
			if got := recovered(t, disk); got != tp.text {
				t.Errorf("recovered %q, want %q", got, tp.text)
			}
		})
	}
}

func TestNothingIsAcknowledgedAfterAFailedSync(t *testing.T) {
	for _, cause := range []error{syscall.EIO, syscall.ENOSPC} {
		disk := simdisk.New()
		tp := open(t, disk)
		testkit.NoError(t, tp.add("safe;"))
		disk.SetHook(func(op, _ string) error {
			if op != "Sync" {
				return nil
			}
			disk.SetHook(nil) // the next one would claim success
			return cause
		})
		for range 3 {
			if err := tp.add("lost;"); !errors.Is(err, core.ErrUnavailable) {
				t.Fatalf("after %v: %v, want ErrUnavailable", cause, err)
			}
			tp.Flush()
		}
		if err := tp.Close(); !errors.Is(err, cause) {
			t.Errorf("Close: %v, want %v", err, cause)
		}
		if got := recovered(t, disk); !strings.HasPrefix(got, "safe;") {
			t.Errorf("recovered %q", got)
		}
	}
}

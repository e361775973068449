package embedded_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func completed(result string) string {
	r := replay.Record{Phase: replay.Done, Attempt: 1, Fingerprint: []byte("f"), Result: []byte(result)}
	return string(r.Append(nil))
}

func recordKey(i int) string { return fmt.Sprintf("penstock:idem:tenant%d::order%d", i%3, i/3) }

func (s store) complete(key, result string, life time.Duration) error {
	return s.run(key, putting(backend.Record, completed(result), life, backend.Synced))
}

// fill stores records without waiting for each.
func (s store) fill(from, to int, result string, life time.Duration) {
	s.t.Helper()
	for i := from; i < to; i++ {
		_, err := s.start(recordKey(i), putting(backend.Record, completed(fmt.Sprint(i, result)), life, backend.Synced))
		testkit.NoError(s.t, err)
	}
}

func (s store) move() { s.t.Helper(); testkit.NoError(s.t, s.MoveRecords(s.t.Context())) }

func (s store) count() (keys int) {
	s.all(func(tx *embedded.Tx) { keys, _ = tx.Count(0) })
	return keys
}

// records returns every value of database 0.
func (s store) records() map[string]string {
	all := map[string]string{}
	testkit.NoError(s.t, s.space().EachWith(s.t.Context(), 0, embedded.OnDisk{Wanted: true}, func(key []byte, v backend.Value) bool {
		all[string(key)] = string(v.Data)
		return true
	}))
	return all
}

func sizeOfRecords(disk *simdisk.Disk) (bytes int) {
	for name, data := range disk.Files() {
		if strings.HasPrefix(name, journal.RecordsPrefix) {
			bytes += len(data)
		}
	}
	return bytes
}

func TestRecordsOutgrowMemory(t *testing.T) {
	const limit, records = 32 << 20, 50_000
	opts, answer := embedded.Options{Dir: journal.OSDir(t.TempDir()), MaxMemory: limit}, strings.Repeat("a", 1000)
	s := open(t, opts)
	for i := 0; i < records; i += 1000 {
		if s.fill(i, i+1000, answer, time.Hour); s.Stats().Memory > limit/2 {
			t.Fatalf("%d records take %d bytes of memory", i, s.Stats().Memory)
		}
		if got := s.count(); got != i+1000 {
			t.Fatalf("%d records are counted as %d", i+1000, got)
		}
	}
	testkit.NoError(t, s.Close())
	s = open(t, opts)
	for i := 0; i < records; i += 37 {
		if s.get(recordKey(i)) != completed(fmt.Sprint(i, answer)) {
			t.Fatalf("record %d is lost", i)
		}
	}
	if stats := s.Stats(); stats.Keys != records || stats.Memory > limit/2 || s.get(recordKey(records)) != "" {
		t.Errorf("after a restart: %+v", stats)
	}
}

// A history is what each key was last known to hold, and may hold.
type history struct {
	safe, begun map[string]string
}

// change makes one random change to a few keys, and waits until it is durable.
func change(s store, rng *rand.Rand, note func(func(*history))) {
	key, value := recordKey(rng.IntN(12)), completed(fmt.Sprint(rng.Uint32()))
	op := putting(backend.Record, value, time.Hour, backend.Synced)
	apply := func(m map[string]string) { m[key] = value }
	switch action := rng.IntN(40); {
	case action == 0:
		note(func(h *history) { clear(h.begun) })
		s.all(func(tx *embedded.Tx) { tx.Flush(0) })
		note(func(h *history) { clear(h.safe) })
		return
	case action < 12:
		op = func(tx *embedded.Tx, key []byte) error { tx.Delete(key, backend.Synced); return nil }
		apply = func(m map[string]string) { delete(m, key) }
	case action < 16: // a record that would show again, if it were only hidden by this
		op, apply = putting(backend.String, "", -time.Second, backend.Synced), func(m map[string]string) { delete(m, key) }
	case action < 20:
		op = func(tx *embedded.Tx, key []byte) error { tx.SetExpiry(key, tx.Now()+9e6, backend.Synced); return nil }
		apply = func(map[string]string) {}
	}
	note(func(h *history) { apply(h.begun) })
	testkit.NoError(s.t, s.run(key, op))
	note(func(h *history) { apply(h.safe) })
}

func (s store) wantOneOf(what string, states ...map[string]string) {
	s.t.Helper()
	got := s.records()
	if !slices.ContainsFunc(states, func(want map[string]string) bool { return maps.Equal(got, want) }) {
		s.t.Fatalf("%s (-want +got):\n%s", what, testkit.Diff(states[0], got))
	}
	for i := range 12 {
		if key := recordKey(i); s.get(key) != got[key] {
			s.t.Fatalf("%s: %s holds %q, and a scan finds %q", what, key, s.get(key), got[key])
		}
	}
	var listed int
	s.all(func(tx *embedded.Tx) {
		tx.Scan(0, 1000, embedded.OnDisk{}, func([]byte, backend.Value) { listed++ })
		tx.KeysOnDisk(nil, func([]byte) bool { listed++; return true })
	})
	if count := s.count(); count != len(got) || listed != len(got) {
		s.t.Fatalf("%s: %d keys are counted as %d and listed as %d", what, len(got), count, listed)
	}
}

// Writes race every step of the moves, and the power fails before each change to the disk.
func TestPowerLossWhileRecordsMove(t *testing.T) {
	type blackout struct {
		history
		before string
		disk   *simdisk.Disk
	}
	var mu sync.Mutex
	var blackouts []blackout
	disk, rng, tears := simdisk.New(), rand.New(rand.NewPCG(5, 1)), rand.New(rand.NewPCG(5, 2))
	now := history{map[string]string{}, map[string]string{}}
	note := func(edit func(*history)) {
		mu.Lock()
		defer mu.Unlock()
		edit(&now)
	}
	s := open(t, embedded.Options{Dir: disk, Unmoved: true})
	var writing sync.Mutex
	step := func() {
		writing.Lock()
		defer writing.Unlock()
		change(s, rng, note)
	}
	var moving atomic.Bool
	disk.SetHook(func(op, name string) error {
		if op == "Create" && strings.HasSuffix(name, ".dbtmp") && moving.Load() {
			step()
		}
		note(func(h *history) {
			if strings.HasPrefix(name, journal.RecordsPrefix) || tears.IntN(4) == 0 {
				at := history{maps.Clone(h.safe), maps.Clone(h.begun)}
				blackouts = append(blackouts, blackout{at, op + " " + name, disk.AfterPowerLoss(tears)})
			}
		})
		return nil
	})
	for round := range 8 {
		for range 8 {
			step()
		}
		var snapshot sync.WaitGroup
		if round%3 == 2 {
			snapshot.Go(func() { testkit.NoError(t, s.Snapshot(t.Context())) })
		}
		moving.Store(round > 0)
		s.move()
		snapshot.Wait()
		s.wantOneOf("without a crash", now.safe)
	}
	testkit.NoError(t, s.Close())
	for i, b := range blackouts {
		what := fmt.Sprintf("power lost before change %d (%s)", i, b.before)
		k, err := embedded.Open(embedded.Options{Dir: b.disk, Unmoved: true})
		if err != nil {
			t.Fatalf("%s: %v", what, err)
		}
		after := store{k, t}
		after.wantOneOf(what, b.safe, b.begun)
		// What the crash left in both places must not outlive its deletion.
		left := after.records()
		for key := range left {
			if tears.IntN(2) == 0 {
				delete(left, key)
				testkit.NoError(t, after.run(key, func(tx *embedded.Tx, key []byte) error { tx.Delete(key, backend.Synced); return nil }))
			}
		}
		after.move()
		after.wantOneOf(what+", and then deletions", left)
		testkit.NoError(t, k.Close())
	}
}

func TestExpiryAndFlushGiveTheDiskBack(t *testing.T) {
	disk, clock, noise := simdisk.New(), newFakeClock(), make([]byte, 1000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	s := open(t, embedded.Options{Dir: disk, Clock: clock.now})
	for i := range 1000 {
		rand.Shuffle(len(noise), func(a, b int) { noise[a], noise[b] = noise[b], noise[a] })
		s.fill(i, i+1, string(noise), []time.Duration{time.Hour, 90 * 24 * time.Hour}[i%10/9])
	}
	s.move()
	full := sizeOfRecords(disk)
	if clock.move(time.Hour); s.get(recordKey(0)) != "" || s.get(recordKey(9)) == "" || full < 1e6 || full > 1.3e6 {
		t.Fatalf("the wrong records expired, or they take %d bytes", full)
	}
	testkit.Eventually(t, "the disk of those that expired", func() bool { return sizeOfRecords(disk) < full/4 })
	testkit.Eventually(t, "a count of those that are left", func() bool { return s.Stats().Keys == 100 && s.count() == 100 })

	s.all(func(tx *embedded.Tx) {
		tx.FlushExcept(0, func(_ []byte, kind backend.Kind) bool { return kind == backend.Record })
	})
	if s.get(recordKey(9)) == "" {
		t.Error("a flush that spares records took those on disk")
	}
	s.all(func(tx *embedded.Tx) { tx.Flush(0) })
	testkit.Eventually(t, "the disk of those that were flushed", func() bool { return sizeOfRecords(disk) < full/50 })
}

func TestFindRecordsInMemoryAndOnDisk(t *testing.T) {
	s := open(t, embedded.Options{Dir: simdisk.New()})
	s.fill(0, 20, "", time.Hour)
	s.move()
	s.fill(15, 30, "", time.Hour)
	running := replay.Record{Phase: replay.Running}
	testkit.NoError(t, s.run(recordKey(30), putting(backend.Record, string(running.Append(nil)), time.Hour, backend.Synced)))
	testkit.NoError(t, s.set("penstock:idem:tenant1::string", "v", 0))
	for _, q := range []backend.RecordQuery{{}, {Prefix: "penstock:idem:tenant1:"}, {ClientKey: "order6"}, {ClientKey: "none"}, {Open: true}} {
		var got, want []string
		for i := range 31 {
			if q.Selects(recordKey(i)) && (!q.Open || i == 30) {
				want = append(want, recordKey(i))
			}
		}
		slices.Sort(want)
		for q.Most = 2; ; q.After = got[len(got)-1] {
			page := testkit.Must(s.space().FindRecords(t.Context(), 0, q))
			if got = append(got, page...); len(page) < q.Most {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v finds %q, want %q", q, got, want)
		}
	}
}

func TestRecordsWaitInMemoryWhileTheDiskRefusesThem(t *testing.T) {
	for _, failing := range []string{"dbtmp", "MANIFEST"} {
		disk, answer := simdisk.New(), strings.Repeat("a", 1000)
		opts := embedded.Options{Dir: disk, MaxMemory: 1 << 20}
		s := open(t, opts)
		s.fill(0, 10, answer, time.Hour)
		s.move()
		disk.SetHook(func(op, name string) error {
			if op == "WriteAt" && strings.Contains(name, failing) {
				return syscall.ENOSPC
			}
			return nil
		})
		stored, err := 10, error(nil)
		for ; err == nil && stored < 1000; stored++ {
			err = s.complete(recordKey(stored), answer, time.Hour)
		}
		if stored--; !errors.Is(err, core.ErrFull) || s.get(recordKey(0)) == "" || len(s.records()) != stored {
			t.Fatalf("with %s failing, %d of %d records are there, and the next got %v", failing, len(s.records()), stored, err)
		}
		testkit.NoError(t, s.Backup(t.Context(), io.Discard))
		disk.SetHook(nil)
		testkit.Eventually(t, "room for a record", func() bool { return s.complete(recordKey(stored), answer, time.Hour) == nil })
		if got := len(crash(t, disk, opts).records()); got != stored+1 {
			t.Errorf("with %s failing, %d of %d records were kept", failing, got, stored+1)
		}
	}
}

func TestDamageIsNeverTakenForNoRecord(t *testing.T) {
	disk := simdisk.New()
	s := open(t, embedded.Options{Dir: disk})
	testkit.NoError(t, s.complete(recordKey(1), "the first answer", time.Hour))
	s.move()
	testkit.NoError(t, s.Snapshot(t.Context()), s.Close())

	for what, text := range map[string]string{"record": "first answer", "manifest": "leveldb.BytewiseComparator"} {
		files := disk.Files()
		for name, data := range files {
			if at := bytes.Index(data, []byte(text)); at >= 0 && !strings.Contains(name, "OPTIONS") && (what == "record") == strings.HasSuffix(name, ".sst") {
				data[at]++
			}
		}
		damaged := simdisk.With(files)
		k, err := embedded.Open(embedded.Options{Dir: damaged})
		if what == "record" {
			testkit.NoError(t, err)
			err = store{k, t}.run(recordKey(1), func(tx *embedded.Tx, key []byte) error {
				if tx.Get(key).Kind == backend.None || tx.Admit(key, backend.Record, backend.Synced) == nil {
					t.Error("the key can be claimed again")
				}
				return nil
			})
			testkit.NoError(t, k.Close())
		} else if sizeOfRecords(damaged) != sizeOfRecords(disk) {
			t.Error("a start that was refused changed the files")
		}
		if _, ok := errors.AsType[*journal.DamageError](err); !ok {
			t.Errorf("with a damaged %s: %v", what, err)
		}
	}

	for _, lost := range []string{journal.RecordsPrefix, ".sst", "0000000000"} {
		files := disk.Files()
		maps.DeleteFunc(files, func(name string, _ []byte) bool { return strings.Contains(name, lost) })
		_, err := embedded.Open(embedded.Options{Dir: simdisk.With(files)})
		if _, ok := errors.AsType[*journal.DamageError](err); !ok {
			t.Errorf("without the files %s: %v", lost, err)
		}
	}
}

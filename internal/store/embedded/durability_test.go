package embedded_test

import (
	"errors"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func crash(t *testing.T, disk *simdisk.Disk, opts embedded.Options) store {
	opts.Dir = disk.AfterPowerLoss(rand.New(rand.NewPCG(1, 2)))
	return open(t, opts)
}

// holdSyncs keeps the disk from syncing until the result is called.
func holdSyncs(disk *simdisk.Disk) (release func()) {
	gate := make(chan struct{})
	disk.SetHook(func(op, _ string) error {
		if op == "Sync" {
			<-gate
		}
		return nil
	})
	return func() { close(gate) }
}

func TestOnlyRepliesThatRevealAWriteWaitForIt(t *testing.T) {
	disk := simdisk.New()
	s := open(t, embedded.Options{Dir: disk})
	testkit.NoError(t, s.set("{t}flushed", "v", 0))
	defer holdSyncs(disk)()
	read := func(tx *embedded.Tx, key []byte) error { tx.Get(key); return nil }
	position := func(key string, run func(*embedded.Tx, []byte) error) backend.Position {
		receipt, err := s.start(key, run)
		testkit.NoError(t, err)
		return receipt.Position
	}

	written := position("{t}a", putting(backend.String, "v", 0, backend.Synced))
	if got := position("{t}a", read); written == 0 || got != written {
		t.Errorf("the writer waits for %d and a reader for %d", written, got)
	}
	if got := position("{t}b", read) + position("{t}c", putting(backend.Counter, "1", 0, backend.Coalesced)); got != 0 {
		t.Errorf("other keys of the shard wait for %d", got)
	}

	stamped := position("x", func(tx *embedded.Tx, _ []byte) error { tx.Invalidate([]byte("tag")); return nil })
	if got := position("y", func(tx *embedded.Tx, _ []byte) error { tx.Stamp([]byte("tag")); return nil }); got < stamped {
		t.Errorf("a reader of a stamp waits for %d, its writer for %d", got, stamped)
	}

	flushed, err := s.space().UpdateAll(t.Context(), 0, asOp(func(tx *embedded.Tx) error { tx.Flush(0); return nil }))
	testkit.NoError(t, err)
	if got := position("{t}flushed", read); got != flushed.Position {
		t.Errorf("a reader after a flush waits for %d, want %d", got, flushed.Position)
	}
}

func TestLazyWritesReachTheDiskWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New()
		s := open(t, embedded.Options{Dir: disk, Relaxed: true})
		if receipt, _ := s.start("plain", putting(backend.String, "v", 0, backend.Synced)); receipt.Position != 0 {
			t.Error("a write waits for the disk in relaxed mode")
		}
		for i := range 10_000 {
			testkit.NoError(t, s.run("counter", putting(backend.Counter, strconv.Itoa(i), time.Hour, backend.Coalesced)))
		}
		time.Sleep(time.Second)
		after := crash(t, disk, embedded.Options{})
		if plain, counter := after.get("plain"), after.get("counter"); plain != "v" || counter != "9999" {
			t.Errorf("recovered %q and %q", plain, counter)
		}
		if size := s.Stats().Disk; size > 1000 {
			t.Errorf("10,000 writes of one counter took %d bytes", size)
		}
	})
}

func TestFullDiskLeavesReadsAndCounters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New()
		s := open(t, embedded.Options{Dir: disk})
		testkit.NoError(t, s.set("old", "v", 0))
		disk.SetFree(0)
		if err := s.set("doubtful", "v", 0); !errors.Is(err, core.ErrUnavailable) {
			t.Errorf("the write that met the full disk: %v", err)
		}
		if err := s.set("refused", "v", 0); !errors.Is(err, core.ErrFull) || !errors.Is(s.Health(), core.ErrFull) {
			t.Errorf("a later write: %v; health: %v", err, s.Health())
		}
		testkit.NoError(t, s.run("counter", putting(backend.Counter, "1", time.Hour, backend.Coalesced)))
		if got := s.get("old") + s.get("refused") + s.get("counter"); got != "v1" {
			t.Errorf("read %q", got)
		}

		disk.SetFree(-1)
		time.Sleep(time.Second)
		testkit.NoError(t, s.Health())
		if got := crash(t, disk, embedded.Options{}).get("counter"); got != "1" {
			t.Errorf("the counter recovered as %q", got)
		}
	})
}

func TestAPanicReleasesTheLocksAndKeepsTheJournalTrue(t *testing.T) {
	disk := simdisk.New()
	s := open(t, embedded.Options{Dir: disk})
	func() {
		defer func() { _ = recover() }()
		_ = s.run("k", func(tx *embedded.Tx, key []byte) error {
			tx.Put(key, backend.Value{Kind: backend.String, Data: []byte("v")}, backend.Synced)
			panic("after a write")
		})
	}()
	if live, recovered := s.get("k"), crash(t, disk, embedded.Options{}).get("k"); live != "v" || recovered != "v" {
		t.Errorf("memory has %q and the disk %q", live, recovered)
	}
}

func (s store) token() (token core.Token) {
	testkit.NoError(s.t, s.run("k", func(tx *embedded.Tx, _ []byte) error { token = tx.Token(); return nil }))
	return token
}

func TestTimeAndTokensOnlyGrow(t *testing.T) {
	for _, relaxed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var jump atomic.Int64
			disk := simdisk.New()
			opts := embedded.Options{Dir: disk, Relaxed: relaxed, Wall: func() time.Time { return time.Now().Add(time.Duration(jump.Load())) }}
			s := open(t, opts)
			testkit.NoError(t, s.set("brief", "v", time.Second))
			testkit.NoError(t, s.set("long", "v", time.Hour))
			time.Sleep(3 * time.Second)

			jump.Store(int64(48 * time.Hour))
			s.all(func(tx *embedded.Tx) {
				if ahead := tx.Wall() - tx.Now(); ahead != 48*time.Hour.Milliseconds() {
					t.Errorf("the wall clock is %d ms ahead", ahead)
				}
			})
			if s.get("long") != "v" {
				t.Error("a jump of the wall clock expired a key")
			}

			last := s.token()
			jump.Store(int64(-48 * time.Hour))
			after := crash(t, disk, opts)
			if token := after.token(); token <= last {
				t.Errorf("token %d follows %d", token, last)
			}
			if brief, long := after.get("brief"), after.get("long"); brief != "" || long != "v" {
				t.Errorf("with the clock set back, recovered %q and %q", brief, long)
			}
		})
	}
}

// A durable write takes the counters of its shard to disk. After a full disk,
// those charged together with them must come along from the other shards.
func TestCountersChargedTogetherOnAFullDiskStayTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New()
		s := open(t, embedded.Options{Dir: disk})
		disk.SetFree(0)
		if err := s.set("doubtful", "v", 0); err == nil {
			t.Fatal("the disk is not full")
		}
		s.all(func(tx *embedded.Tx) {
			for i := range 100 {
				tx.Put([]byte(name(i)), backend.Value{Kind: backend.Counter, Data: []byte("1")}, backend.Coalesced)
			}
		})
		disk.SetFree(-1)
		time.Sleep(250 * time.Millisecond) // one tick: the disk is back, the counters not yet flushed
		synctest.Wait()
		testkit.NoError(t, s.set("durable", "v", 0))

		after := crash(t, disk, embedded.Options{})
		for i := range 100 {
			if after.get(name(i)) != "1" {
				t.Fatalf("%s was left behind", name(i))
			}
		}
	})
}

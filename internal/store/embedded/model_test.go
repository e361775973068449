package embedded_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

type slot struct {
	DB  int
	Key string
}

type content struct {
	Data    string
	Expires int64
}

// A model is what the keyspace should hold, in a plain map.
type model map[slot]content

func (m model) expire(now int64) {
	maps.DeleteFunc(m, func(_ slot, c content) bool { return c.Expires != 0 && now >= c.Expires })
}

func (s store) dump() model {
	m := model{}
	for db := range 2 {
		testkit.NoError(s.t, s.space().Each(s.t.Context(), db, func(key []byte, v backend.Value) bool {
			m[slot{db, string(key)}] = content{string(v.Data), v.Expires}
			return true
		}))
	}
	return m
}

// step makes one random change to both the keyspace and the model.
func step(s store, m model, rng *rand.Rand) {
	pick := func() slot {
		// The hash tag crowds one shard, so that its table grows and shrinks.
		return slot{rng.IntN(2), fmt.Sprint([]string{"", "{t}", "{t}" + strings.Repeat("k", 200)}[rng.IntN(3)], rng.IntN(700))}
	}
	a, b, action := pick(), pick(), rng.IntN(2000)
	key, data := []byte(a.Key), bytes.Repeat([]byte{byte('a' + rng.IntN(26))}, rng.IntN(1+rng.IntN(120)))
	d := backend.Durability(rng.IntN(3))
	op := asOp(func(tx *embedded.Tx) error {
		old, found := m[a]
		if found = found && (old.Expires == 0 || tx.Now() < old.Expires); !found {
			old = content{}
		}
		if v := tx.Get(key); (v.Kind != backend.None) != found || string(v.Data) != old.Data {
			return fmt.Errorf("%v holds %+v, want %+v", a, v, old)
		}
		expires := int64(rng.IntN(2)) * (tx.Now() + 1 + rng.Int64N(3000))
		switch {
		case action == 0:
			tx.Flush(a.DB)
			maps.DeleteFunc(m, func(s slot, _ content) bool { return s.DB == a.DB })
		case action < 1100:
			tx.Put(key, backend.Value{Kind: backend.String, Data: data, Expires: expires}, d)
			m[a] = content{string(data), expires}
		case action < 1400:
			tx.Delete(key, d)
			delete(m, a)
		case action < 1650:
			tx.Splice(key, len(old.Data)+1, data, d)
			m[a] = content{old.Data + "\x00" + string(data), old.Expires}
		case action < 1800 && tx.SetExpiry(key, expires, d):
			m[a] = content{old.Data, expires}
		case action < 1900 && tx.Rename(key, b.DB, []byte(b.Key)):
			delete(m, a)
			m[b] = old
		case tx.Copy(key, b.DB, []byte(b.Key)):
			m[b] = old
		}
		return nil
	})
	var err error
	switch {
	case action == 0:
		_, err = s.space().UpdateAll(s.t.Context(), a.DB, op)
	case action < 1650:
		_, err = s.space().Update(s.t.Context(), a.DB, [][]byte{key}, op)
	default:
		_, err = s.space().Update(s.t.Context(), a.DB, [][]byte{key, []byte(b.Key)}, op)
	}
	testkit.NoError(s.t, err)
}

// Splices are not idempotent, so a snapshot that caught one twice would show.
func TestAgreesWithAModelThroughSnapshotsAndRestarts(t *testing.T) {
	for seed := range uint64(3) {
		rng, clock, disk, m := rand.New(rand.NewPCG(seed, 7)), newFakeClock(), simdisk.New(), model{}
		for range 4 {
			s := open(t, embedded.Options{Dir: disk, Clock: clock.now})
			if diff := testkit.Diff(m, s.dump()); diff != "" {
				t.Fatalf("seed %d, after a restart (-want +got):\n%s", seed, diff)
			}
			var snapshots sync.WaitGroup
			for i := range 4000 {
				if i%900 == 0 {
					snapshots.Go(func() {
						if err := s.Snapshot(t.Context()); err != nil {
							t.Error(err)
						}
					})
				}
				step(s, m, rng)
				clock.move(time.Millisecond)
			}
			snapshots.Wait()
			m.expire(clock.now().UnixMilli())
			if diff := testkit.Diff(m, s.dump()); diff != "" {
				t.Fatalf("seed %d (-want +got):\n%s", seed, diff)
			}
			s.all(func(tx *embedded.Tx) {
				first, _ := tx.Count(0)
				second, _ := tx.Count(1)
				if first+second != len(m) {
					t.Errorf("Count gives %d and %d, want %d in all", first, second, len(m))
				}
				tx.Flush(2)
			})
			testkit.NoError(t, s.Close())
		}
	}
}

// The disk's hook runs between the steps of a snapshot, so these writes are
// sure to meet entries that it has saved and entries that it has not.
func TestWritesDuringASnapshotAreAppliedOnce(t *testing.T) {
	rng, clock, disk, m := rand.New(rand.NewPCG(3, 3)), newFakeClock(), simdisk.New(), model{}
	s := open(t, embedded.Options{Dir: disk, Clock: clock.now})
	for i := range 300 {
		testkit.NoError(t, s.set(name(i), strings.Repeat("v", 8000), 0))
		m[slot{0, name(i)}] = content{Data: strings.Repeat("v", 8000)}
	}
	rounds := 0
	disk.SetHook(func(op, file string) error {
		if op == "WriteAt" && strings.Contains(file, "snapshot") {
			for rounds++; rng.IntN(300) != 0; {
				step(s, m, rng)
			}
		}
		return nil
	})
	for range 2 {
		testkit.NoError(t, s.Snapshot(t.Context()))
	}
	testkit.NoError(t, s.Close())
	if rounds < 6 {
		t.Errorf("the snapshots paused only %d times", rounds)
	}
	if diff := testkit.Diff(m, open(t, embedded.Options{Dir: disk, Clock: clock.now}).dump()); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func TestScanMeetsEveryKeyThatStays(t *testing.T) {
	s := open(t, embedded.Options{})
	const keys = 3000
	for i := range keys {
		testkit.NoError(t, s.set("{t}"+name(i), "v", 0))
	}
	seen, victim := map[string]bool{}, 1
	for cursor, first := uint64(0), true; first || cursor != 0; first = false {
		var err error
		cursor, _, err = s.space().Scan(t.Context(), 0, cursor, 10, embedded.OnDisk{}, func(key []byte, _ backend.Value) { seen[string(key)] = true })
		testkit.NoError(t, err)
		for range 5 {
			testkit.NoError(t, s.run("{t}"+name(victim), func(tx *embedded.Tx, key []byte) error { tx.Delete(key, backend.Synced); return nil }))
			victim += 2
		}
	}
	for i := 0; i < keys; i += 2 {
		if !seen["{t}"+name(i)] {
			t.Fatalf("the scan missed %s", name(i))
		}
	}
}

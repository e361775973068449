package embedded_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func caching(life time.Duration, tags ...string) func(*embedded.Tx, []byte) error {
	return func(tx *embedded.Tx, key []byte) error {
		return ops.PutItem(tx, key, core.Item{Value: make([]byte, 200), TTL: life, Tags: tags})
	}
}

func TestExpiryGivesMemoryBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, embedded.Options{Dir: simdisk.New()})
		for i := range 20_000 {
			testkit.NoError(t, s.run(name(i), putting(backend.Counter, "1", time.Duration(1+i%3)*time.Second, backend.Coalesced)))
		}
		testkit.NoError(t, s.set("stays", "v", time.Hour))
		time.Sleep(5 * time.Second)
		if stats := s.Stats(); stats.Keys != 1 || stats.Expired != 20_000 || stats.Memory > 100 {
			t.Errorf("%+v", stats)
		}
	})
}

func TestEvictionSparesWhatIsRead(t *testing.T) {
	const limit = 1 << 20
	s := open(t, embedded.Options{MaxMemory: limit})
	testkit.NoError(t, s.run("hot", caching(time.Hour)))
	testkit.NoError(t, s.set("plain", "v", 0))
	for i := range 20_000 {
		testkit.NoError(t, s.run(name(i), caching(time.Hour)))
		if s.get("hot") == "" {
			t.Fatalf("the hot entry was evicted after %d others", i)
		}
	}
	if stats := s.Stats(); stats.Memory > limit || stats.Evicted == 0 || s.get("plain") != "v" {
		t.Errorf("%+v", stats)
	}
}

func TestRecordsAndCountersCannotStarveEachOther(t *testing.T) {
	kinds := []backend.Kind{backend.Record, backend.Counter}
	for i, greedy := range kinds {
		s := open(t, embedded.Options{MaxMemory: 1 << 20})
		write := func(key string, kind backend.Kind) error {
			return s.run(key, putting(kind, strings.Repeat("x", 100), time.Hour, backend.Synced))
		}
		var err error
		for n := 0; err == nil && n < 100_000; n++ {
			err = write(name(n), greedy)
		}
		if !errors.Is(err, core.ErrFull) {
			t.Fatalf("filling up with %v: %v", greedy, err)
		}
		testkit.NoError(t, write(name(0), greedy))
		testkit.NoError(t, write("other", kinds[1-i]))
	}
}

func TestAStampOutlivesWhatItGuards(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := simdisk.New()
		s := open(t, embedded.Options{Dir: disk})
		testkit.NoError(t, s.run("page", caching(time.Minute, "tag")))
		testkit.NoError(t, s.run("page", func(tx *embedded.Tx, key []byte) error {
			tx.SetExpiry(key, 0, backend.Synced) // it will now outlive the stamp
			return ops.Invalidate(tx, nil, [][]byte{[]byte("tag")})
		}))
		withStamp := s.Stats().Memory
		time.Sleep(62 * time.Minute)
		if s.Stats().Memory >= withStamp {
			t.Error("the stamp was never dropped")
		}
		testkit.NoError(t, s.run("newer", caching(time.Minute, "tag")))
		testkit.NoError(t, s.Snapshot(t.Context()))
		for _, s := range []store{s, crash(t, disk, embedded.Options{})} {
			if s.get("page") != "" || s.get("newer") == "" {
				t.Errorf("page %q, newer %q", s.get("page"), s.get("newer"))
			}
		}
	})
}

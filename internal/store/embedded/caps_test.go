package embedded_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// aRecord has no result, and so stays in memory.
var aRecord = putting(backend.Record, string((&replay.Record{Phase: replay.Running, Fingerprint: make([]byte, 980)}).Append(nil)), time.Hour, backend.Lazy)

// fillUp writes until it is refused for the cause given, and returns how often it could.
func fillUp(t *testing.T, cause string, write func(i int) error) int {
	t.Helper()
	for i := range 100_000 {
		if err := write(i); errors.Is(err, core.ErrFull) && strings.Contains(err.Error(), cause) {
			return i
		} else if err != nil {
			t.Fatalf("got %v, want a refusal for %s", err, cause)
		}
	}
	t.Fatal("no write was refused")
	return 0
}

func TestOneTenantCannotCrowdOutTheRest(t *testing.T) {
	for _, owners := range [][2][2]string{{{"greedy", "a"}, {"modest", "a"}}, {{"", "greedy"}, {"", "modest"}}, {{"", ""}, {"modest", ""}}} {
		synctest.Test(t, func(t *testing.T) {
			disk, opts := simdisk.New(), embedded.Options{MaxMemory: 1 << 20}
			opts.Dir = disk
			s := open(t, opts)
			claims := func(owner [2]string) int {
				t.Helper()
				return fillUp(t, "tenant's", func(i int) error { return s.run(format.IdempotencyKey(owner[0], owner[1], name(i)), aRecord) })
			}
			first, want := claims(owners[0]), 0.67*0.8
			if owners[0] == [2]string{} {
				want *= 0.8 // as one of the clients without a name
			}
			if used := float64(s.Stats().Memory) / (1 << 20); used < want-0.01 || used > want+0.01 {
				t.Errorf("one tenant took %.2f of the limit, want %.2f", used, want)
			}
			if second := claims(owners[1]); second < first/6 {
				t.Errorf("%d records for the first tenant left %d for the second", first, second)
			}

			for cause, free := range map[string]func(){
				"a flush": func() { s.all(func(tx *embedded.Tx) { tx.Flush(0) }) },
				"expiry":  func() { s.expireAll() },
				"a restart": func() {
					testkit.NoError(t, s.Close())
					s = open(t, opts)
				},
			} {
				if free(); claims(owners[0]) != first {
					t.Errorf("after %s the tenant has another share", cause)
				}
			}
		})
	}
}

func (s store) expireAll() {
	s.all(func(tx *embedded.Tx) {
		tx.Scan(0, 1<<20, embedded.OnDisk{}, func(key []byte, _ backend.Value) { tx.SetExpiry(key, tx.Now(), backend.Lazy) })
	})
	time.Sleep(2 * time.Second)
}

func TestANamespaceStaysWithinItsCap(t *testing.T) {
	const limit = 256 << 10
	s := open(t, embedded.Options{MaxMemory: 64 << 20})
	inOther := func(key string, run func(*embedded.Tx, []byte) error) error {
		keys := [][]byte{[]byte(key)}
		return backend.Run(t.Context(), s.Space("other"), 0, keys, asOp(func(tx *embedded.Tx) error { return run(tx, keys[0]) }))
	}
	testkit.NoError(t, inOther("page", caching(time.Hour)))
	others := s.Stats().Memory
	for i := range 5000 {
		testkit.NoError(t, s.run(fmt.Sprint("page:", i), caching(time.Hour)))
	}
	s.SetCaps(map[string]int64{backend.DefaultNamespace: limit})
	fillUp(t, "namespace's memory cap", func(i int) error { return s.run(name(i), aRecord) })
	testkit.NoError(t, s.run("cached in what counters leave", caching(time.Hour)))
	if used := s.Stats().Memory - others; used > limit || used < limit*9/10 {
		t.Errorf("the namespace takes %d bytes under a cap of %d", used, limit)
	}
	testkit.NoError(t, inOther("record", aRecord))
	testkit.NoError(t, inOther("page", func(tx *embedded.Tx, key []byte) error {
		if tx.Get(key).Kind != backend.Cached {
			t.Error("another namespace's entry was evicted")
		}
		return nil
	}))
	s.SetCaps(nil)
	testkit.NoError(t, s.run("one more", aRecord))
}

func TestStampsCannotCrowdOutRecords(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, embedded.Options{MaxMemory: 1 << 20})
		testkit.NoError(t, s.run("page", caching(time.Hour, name(0))))
		for i := range 10_000 {
			testkit.NoError(t, s.run("", func(tx *embedded.Tx, _ []byte) error { return ops.Invalidate(tx, nil, [][]byte{[]byte(name(i))}) }))
		}
		time.Sleep(time.Second)
		if memory := s.Stats().Memory; memory > 1<<20/7 || s.get("page") != "" {
			t.Errorf("stamps take %d bytes, and the invalidated page is %q", memory, s.get("page"))
		}
		testkit.NoError(t, s.run("record", aRecord))
	})
}

package hazards

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func afterPowerLoss(t *testing.T, disk *simdisk.Disk, c *clocks) *server {
	t.Helper()
	return start(t, config(disk.AfterPowerLoss(newRand()), c))
}

// wantWritesRefused tries a durable write of each kind, over RESP and REST.
func wantWritesRefused(c client, word, problem, cause string) {
	c.t.Helper()
	for _, command := range []string{
		"SET new 1", "DEL kept", "RPUSH queue 1", "IDEM.BEGIN order f", "LEASE lock 1000", "INVALIDATE TAG pages",
		"POLICY.CHECK durable TENANT acme", "JOB.ADD mail letter", "FLUSHALL",
	} {
		c.want(command, word, cause)
	}
	for _, request := range []string{
		`POST /v1/idempotency/begin {"key": "order", "fingerprint": "f"}`,
		`POST /v1/leases/acquire {"key": "lock", "ttl_ms": 1000}`,
		`POST /v1/cache/invalidate {"keys": ["page"]}`,
		`POST /v1/policies/durable/check {"tenant": "acme"}`,
		`PUT /v1/admin/tenants/acme {"blocked": true}`,
	} {
		c.want(request, "503", problem)
	}
	c.want("GET /healthz", "200")
}

// prepare stores what wantReadsAndLimits looks for.
func prepare(c client) {
	c.want("FILLPUT page html 60000 | IDEM paid BEGIN f me 60000 | IDEM paid COMPLETE f me receipt | SET kept 1", "+OK")
}

func wantReadsAndLimits(c client) {
	c.t.Helper()
	c.want("GET kept", `"1"`)
	c.want("IDEM.BEGIN paid f", `["completed" "receipt"]`)
	c.want(`POST /v1/cache/get {"key": "page"}`, "200", `"hit"`)
	c.want("LIMIT logins 2 60000", ":1")
	c.want(`POST /v1/limits/check {"key": "logins", "limit": 2, "period_ms": 60000}`, "200", `"allowed":true`)
	c.want("LIMIT logins 2 60000", "nil")
	c.want("POLICY.CHECK lazy TENANT acme", `["allowed" :999`)
	c.want(`POST /v1/policies/lazy/check {"tenant": "acme"}`, "200", `"remaining":998`)

	// These two need a token.
	c.want("POLICY.CHECK flight TENANT acme LIMIT flight concurrency 5 60000", `["allowed" :4`)
	c.want("FILLGET other 1000", `["FILL"`)
}

// restarted returns a server that has issued no token since its start.
func restarted(t *testing.T, disk *simdisk.Disk, c *clocks) *server {
	s := start(t, config(disk, c))
	prepare(s.client)
	if err := s.stop(); err != nil {
		t.Fatal(err)
	}
	s = start(t, config(disk, c))
	s.want("SET started 1", "+OK")
	return s
}

func TestAFullDiskRefusesDurableWritesAndRecovers(t *testing.T) {
	t.Parallel()
	disk, c := simdisk.New(), new(clocks)
	s := restarted(t, disk, c)
	disk.SetFree(10)
	// The write that finds the disk full has been applied, and cannot be undone.
	if reply := s.do("SET first 1"); outcomeOf(reply) == acknowledged {
		t.Fatalf("a write that did not fit was answered %s", reply)
	}
	wantWritesRefused(s.client, "-OOM", "store-full", "disk is full")
	s.want("GET /readyz", "503", "store-full", "disk is full")
	wantReadsAndLimits(s.client)

	disk.SetFree(-1)
	testkit.Eventually(t, "the server to be ready", s.ready)
	s.want("SET later 1", "+OK")
	s.want("MULTI | SET last 1 | EXEC", "[+OK]") // it locks every shard, and so takes their counters along

	s = afterPowerLoss(t, disk, c)
	s.want("MGET kept new later", `["1" nil "1"]`)
	s.want("EXISTS order lock queue", ":0")
	s.want("LIMIT logins 2 60000", "nil")
	s.want("POLICY.CHECK durable TENANT acme", `["allowed" :999`)
}

func TestANodeStartsOnAFullDisk(t *testing.T) {
	t.Parallel()
	disk, c := simdisk.New(), new(clocks)
	if err := restarted(t, disk, c).stop(); err != nil {
		t.Fatal(err)
	}
	disk.SetFree(0)
	s := start(t, config(disk, c))
	testkit.Eventually(t, "the server to notice", func() bool { return !s.ready() })
	s.want("IDEM.BEGIN paid f", `["completed" "receipt"]`)
	s.want("LIMIT logins 2 60000", ":1")
	disk.SetFree(-1)
	testkit.Eventually(t, "a write to succeed", func() bool { return s.do("SET later 1") == "+OK" })
}

// Each command of a transaction or script asks for room. They must all get the
// same answer, or half of it would be applied.
func TestADiskThatFillsDuringATransactionDoesNotSplitIt(t *testing.T) {
	t.Parallel()
	disk := simdisk.New()
	s := start(t, config(disk, new(clocks)))
	_, err := s.node.Backend.(*embedded.Keyspace).Space("other").UpdateAll(t.Context(), 0, backend.OpFunc(func(tx backend.Tx) error {
		if err := tx.Admit([]byte("from"), backend.String, backend.Synced); err != nil {
			return err
		}
		disk.SetFree(0)
		s.do("SET first 1")
		if s.node.Backend.Health() == nil {
			t.Error("the disk is not full")
		}
		return tx.Admit([]byte("to"), backend.String, backend.Synced)
	}))
	if err != nil {
		t.Error(err)
	}
}

func TestAFailedSyncStopsDurableWritesUntilARestart(t *testing.T) {
	t.Parallel()
	disk, c := simdisk.New(), new(clocks)
	s := restarted(t, disk, c)
	disk.SetHook(func(op, _ string) error {
		if op == "Sync" {
			return syscall.EIO
		}
		return nil
	})
	s.want("SET first 1", "-UNAVAILABLE", "fsync failed")
	disk.SetHook(nil) // a later fsync would succeed, and prove nothing

	wantWritesRefused(s.client, "-UNAVAILABLE", "store-unavailable", "disk failed")
	s.want("GET /readyz", "503", "store-unavailable", "has failed")
	wantReadsAndLimits(s.client)
	if reply := s.do("GET first"); reply == `"1"` {
		t.Error("a write that may be lost was shown to a reader")
	}
	if s.stop() == nil {
		t.Error("the stop reported no error")
	}

	s = afterPowerLoss(t, disk, c)
	s.want("MGET kept new", `["1" nil]`)
	s.want("SET later 1", "+OK")
}

func TestNoFlippedByteChangesWhatANodeServes(t *testing.T) {
	t.Parallel()
	disk := simdisk.New()
	s := start(t, config(disk, new(clocks)))
	write(s.client, 1, 1)
	snapshot := s.node.Backend.(*embedded.Keyspace).Snapshot(t.Context())
	write(s.client, 2, 2)
	if err := errors.Join(snapshot, s.stop()); err != nil {
		t.Fatal(err)
	}
	files := disk.Files()
	want := readAll(start(t, config(simdisk.With(files), new(clocks))).client)

	const emptyFrame = 24 // the last one holds nothing, so dropping it loses nothing
	for _, name := range slices.Sorted(maps.Keys(files)) {
		for at, data := 0, files[name]; at < len(data); at++ {
			data[at] ^= 1 << (at % 8)
			n, err := node.Open(config(simdisk.With(files), new(clocks)))
			data[at] ^= 1 << (at % 8)
			if damage := new(journal.DamageError); errors.As(err, &damage) && damage.Path == name && damage.Offset <= int64(at) {
				continue
			}
			if err != nil || !strings.HasSuffix(name, ".log") || at < len(data)-emptyFrame {
				t.Fatalf("byte %d of %s is flipped: the start says %v", at, name, err)
			}
			if got := readAll(serve(t, n).client); !slices.Equal(got, want) {
				t.Fatalf("byte %d of %s is flipped: the node serves %q, want %q", at, name, got, want)
			}
		}
	}
}

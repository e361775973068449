package backup_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const orders = 200

func order(i int) string { return fmt.Sprint("penstock:idem:acme::", i) }

func (s store) moveRecords() {
	testkit.NoError(s.t, s.Backend.(*embedded.Keyspace).MoveRecords(s.t.Context()))
}

// withRecordsOnDisk has records on disk, of which the first was freed since.
func withRecordsOnDisk(t *testing.T) (s store, dir string) {
	dir = newPath(t)
	s = open(t, dir, at(fixtureTime))
	for i := range orders {
		s.do("IDEM " + order(i) + " BEGIN f owner 3600000")
		s.want(fmt.Sprintf("IDEM %s COMPLETE f owner answer-%d-%s", order(i), i, strings.Repeat("x", 100)), ":1")
	}
	s.moveRecords()
	keys := [][]byte{[]byte(order(0))}
	testkit.NoError(t, backend.Run(t.Context(), s.Backend.Namespace(backend.DefaultNamespace), 0, keys, backend.OpFunc(func(tx backend.Tx) error {
		record, err := ops.Inspect(tx, keys[0])
		return cmp.Or(err, ops.Forget(tx, keys[0], record.AttemptID))
	})))
	return s, dir
}

func (s store) replayed() (count int) {
	for i := 1; i < orders; i++ {
		if strings.Contains(s.do("IDEM "+order(i)+" BEGIN f other 1000"), fmt.Sprintf("answer-%d-", i)) {
			count++
		}
	}
	return count
}

func TestKeyCommandsSeeRecordsOnDisk(t *testing.T) {
	s, _ := withRecordsOnDisk(t)
	s.want("EXISTS "+order(0)+" "+order(1), ":1")
	s.want("TYPE "+order(1), "+idempotency")
	s.want("TTL "+order(1), ":3600")
	s.want("DBSIZE", fmt.Sprint(":", orders-1))
	s.want("KEYS *", s.do("KEYS nothing"))
	for _, command := range []string{"SET " + order(1) + " v", "GET " + order(1), "DEL " + order(1), "SADD " + order(1) + " m"} {
		wantText(t, s.do(command), "WRONGTYPE")
	}
	wantText(t, s.do("RANDOMKEY"), "penstock:idem:acme::")
	if got := strings.Count(s.do("KEYS penstock:idem:acme::1?"), "acme"); got != 10 {
		t.Errorf("KEYS lists %d records", got)
	}
	for options, want := range map[string]int{"": 0, "MATCH penstock:idem:*": orders - 1, "TYPE idempotency": orders - 1} {
		found := 0
		for cursor, first := "0", true; first || cursor != "0"; first = false {
			reply := s.do("SCAN " + cursor + " COUNT 30 " + options)
			cursor, found = regexp.MustCompile(`\d+`).FindString(reply), found+strings.Count(reply, "acme")
		}
		if found != want {
			t.Errorf("SCAN %s lists %d records, want %d", options, found, want)
		}
	}
	s.want("FLUSHALL", "+OK")
	if got := s.replayed(); got != orders-1 {
		t.Errorf("%d records are replayed", got)
	}
	s.want("FLUSHALL EVERYTHING", "+OK")
	s.want("DBSIZE", ":0")
	s.want("EXISTS "+order(1), ":0")
}

// The files in testdata/v2 are what withRecordsOnDisk once made. They are never written again.
func TestVersion2DirectoryOpens(t *testing.T) {
	s := open(t, copyOf(t, "testdata/v2/data"), at(fixtureTime))
	if s.want("EXISTS "+order(0), ":0"); s.replayed() != orders-1 {
		t.Errorf("%d records are replayed", s.replayed())
	}
}

func TestRecordsOnDiskAreBackedUpAndRestored(t *testing.T) {
	s, dir := withRecordsOnDisk(t)
	file := s.backup()
	s.close()
	if *newFixture != "" {
		testkit.NoError(t, os.Remove(filepath.Join(dir, "lock")), os.CopyFS(filepath.Join(*newFixture, "data"), os.DirFS(dir)),
			os.WriteFile(filepath.Join(*newFixture, "backup"), testkit.Must(os.ReadFile(file)), 0o600))
	}
	for _, source := range []string{file, dir, "testdata/v2/backup", "testdata/v2/data"} {
		tool, out := newTool(fixtureTime)
		restored := newPath(t)
		testkit.NoError(t, tool.Verify(t.Context(), source), tool.Restore(t.Context(), source, restored))
		wantText(t, out.String(), "is sound: 199 keys", "(199 are records on disk)")
		s := open(t, restored, at(fixtureTime))
		if s.want("EXISTS "+order(0), ":0"); s.replayed() != orders-1 || s.Backend.Stats().Archived != orders-1 {
			t.Errorf("restored from %s: %+v", source, s.Backend.Stats())
		}
	}
}

func TestRecordsOnDiskAreRepaired(t *testing.T) {
	s, dir := withRecordsOnDisk(t)
	s.close()
	for _, c := range []struct {
		files, text, report string
		least               int
	}{
		{"records.*.sst", "answer-", "completed idempotency records", orders * 3 / 4},
		{"records.MANIFEST-*", "leveldb", "read without it", orders - 1},
	} {
		damaged := copyOf(t, dir)
		for _, path := range testkit.Must(filepath.Glob(filepath.Join(damaged, c.files))) {
			edit(t, path, func(data []byte) []byte {
				return bytes.Replace(data, []byte(c.text), bytes.ToUpper([]byte(c.text)), 1)
			})
		}
		tool, out := newTool(fixtureTime)
		repaired := newPath(t)
		wantError(t, tool.Verify(t.Context(), damaged), "is damaged", "penstock repair")
		wantError(t, tool.Restore(t.Context(), damaged, repaired), "is damaged")
		testkit.NoError(t, tool.Repair(t.Context(), damaged, repaired))
		wantText(t, out.String(), c.report)
		s := open(t, repaired, at(fixtureTime))
		if s.want("EXISTS "+order(0), ":0"); s.replayed() < c.least {
			t.Errorf("with %s damaged, too few records were salvaged: %s", c.files, out)
		}
	}
}

// The power fails before each change that the first start and its first move make.
func TestUpgradeOfVersion1CanBeInterrupted(t *testing.T) {
	files := map[string][]byte{}
	for _, entry := range testkit.Must(os.ReadDir(fixtureDir)) {
		files[entry.Name()] = testkit.Must(os.ReadFile(filepath.Join(fixtureDir, entry.Name())))
	}
	disk, rng := simdisk.With(files), rand.New(rand.NewPCG(1, 1))
	var mu sync.Mutex
	var blackouts []*simdisk.Disk
	disk.SetHook(func(string, string) error {
		mu.Lock()
		defer mu.Unlock()
		blackouts = append(blackouts, disk.AfterPowerLoss(rng))
		return nil
	})
	k := testkit.Must(embedded.Open(embedded.Options{Dir: disk, Clock: at(fixtureTime), Resume: ops.Resume}))
	if testkit.NoError(t, k.MoveRecords(t.Context())); k.Stats().Archived == 0 {
		t.Fatal("no record was moved")
	}
	testkit.NoError(t, k.Close())
	if got := binary.LittleEndian.Uint32(disk.Files()["0000000000000003.log"][8:]); got != journal.Version {
		t.Errorf("the last log has version %d", got)
	}
	for _, after := range append(blackouts, disk) {
		after.SetHook(nil)
		s := openNode(t, node.Config{Disk: after, Clock: at(fixtureTime), Logger: slog.New(slog.DiscardHandler)})
		s.wantFixtureContents(t)
		s.close()
	}
}

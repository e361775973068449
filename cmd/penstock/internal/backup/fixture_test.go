package backup_test

import (
	"encoding/binary"
	"errors"
	"flag"
	"hash/crc32"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/catalog"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/journal"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// The files in testdata/v1 stand for what users have on their disks. They are
// never written again: a new format gets a fixture of its own beside them.
const (
	fixtureDir    = "testdata/v1/data"
	fixtureBackup = "testdata/v1/backup"
)

var (
	fixtureTime = time.Date(2026, 1, 15, 12, 0, 0, 0, time.UTC)
	newFixture  = flag.String("new-fixture", "", "write a fixture of the current format beside the written.txt of this directory")
)

// script returns the lines of a file, with part in place of each %.
func script(t *testing.T, path, part string) (lines []string) {
	text, err := os.ReadFile(path)
	testkit.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		if !strings.HasPrefix(line, "#") {
			lines = append(lines, strings.ReplaceAll(strings.TrimSpace(line), "%", part))
		}
	}
	return lines
}

func wantFixtureContents(t *testing.T, dir string) {
	open(t, dir, at(fixtureTime)).wantFixtureContents(t)
}

func (s store) wantFixtureContents(t *testing.T) {
	wantText(t, s.do("PING"), "NOAUTH")
	s.want("AUTH secret-of-the-admin-key", "+OK")
	s.want("GET below-the-floor", "nil")
	for _, part := range []string{"snap", "log"} {
		for _, line := range script(t, "testdata/v1/contents.txt", part) {
			command, want, _ := strings.Cut(line, " => ")
			s.want(command, want)
		}
	}
}

func TestVersion1DirectoryOpens(t *testing.T) { wantFixtureContents(t, copyOf(t, fixtureDir)) }

func TestVersion1IsRestoredAndRepaired(t *testing.T) {
	for _, source := range []string{fixtureDir, fixtureBackup} {
		tool, out := newTool(fixtureTime)
		restored, repaired := newPath(t), newPath(t)
		testkit.NoError(t, tool.Verify(t.Context(), source))
		testkit.NoError(t, tool.Restore(t.Context(), source, restored))
		testkit.NoError(t, tool.Repair(t.Context(), source, repaired))
		wantText(t, out.String(), source+" is sound", "as of 2026-01-15T12:00:00.000Z", "Nothing was damaged.")
		wantFixtureContents(t, restored)
		wantFixtureContents(t, repaired)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	dir := copyOf(t, fixtureDir)
	edit(t, filepath.Join(dir, "0000000000000002.log"), func(data []byte) []byte {
		binary.LittleEndian.PutUint32(data[8:], journal.Version+1)
		binary.LittleEndian.PutUint32(data[28:], crc32.Checksum(data[:28], crc32.MakeTable(crc32.Castagnoli)))
		return data
	})
	tool, _ := newTool(fixtureTime)
	_, err := node.Open(node.Config{Dir: dir})
	for _, err := range []error{
		err, tool.Verify(t.Context(), dir), tool.Restore(t.Context(), dir, newPath(t)), tool.Repair(t.Context(), dir, newPath(t)),
	} {
		wantError(t, err, "0000000000000002.log: written by a newer release of Penstock (format 3; this one reads up to 2)")
	}
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	testkit.NoError(t, err)
	testkit.NoError(t, os.WriteFile(path, change(data), 0o600))
}

// TestWhatIsWrittenTodayMatchesTheFixture also makes the fixture of a new format.
func TestWhatIsWrittenTodayMatchesTheFixture(t *testing.T) {
	dir, source := newPath(t), "testdata/v1"
	if *newFixture != "" {
		dir, source = filepath.Join(*newFixture, "data"), *newFixture
		testkit.NoError(t, os.Mkdir(dir, 0o700)) // fails where there is a fixture
	}
	var late atomic.Int64
	late.Store(int64(2 * time.Hour))
	s := open(t, dir, func() time.Time { return fixtureTime.Add(-time.Duration(late.Load())) })

	// An entry that outlives its tag's stamp is outdated only by the floor.
	s.do("FILLPUT below-the-floor old 1000 TAG dropped")
	s.do("PERSIST below-the-floor")
	s.do("INVALIDATE TAG dropped")
	withStamp := s.Backend.Stats().Memory
	late.Store(0)
	testkit.Eventually(t, "the stamp to be dropped", func() bool { return s.Backend.Stats().Memory < withStamp })

	putCatalog(t, s.Catalog)
	s.client = dial(t, s.conn.RemoteAddr().String())
	s.want("AUTH secret-of-the-admin-key", "+OK")
	for _, part := range []string{"snap", "log"} {
		_, _, err := s.Catalog.PutTenant(t.Context(), core.Tenant{Name: part, Plan: "pro"}, catalog.Condition{})
		testkit.NoError(t, err)
		s.play(script(t, filepath.Join(source, "written.txt"), part))
		if part == "snap" {
			testkit.NoError(t, s.Backend.(*embedded.Keyspace).Snapshot(t.Context()))
		}
	}
	if *newFixture != "" {
		data, err := os.ReadFile(s.backup())
		testkit.NoError(t, errors.Join(err, os.WriteFile(filepath.Join(source, "backup"), data, 0o600)))
	}
	s.close()
	wantFixtureContents(t, copyOf(t, dir))
}

func putCatalog(t *testing.T, c *catalog.Catalog) {
	_, _, err := c.PutPolicy(t.Context(), core.Policy{
		Name:   "api",
		Limits: []core.Limit{{Name: "monthly", Limit: 100, Calendar: core.Month}},
		Plans:  map[string]core.Plan{"pro": {"monthly": {Limit: 500}}},
	}, catalog.Condition{})
	testkit.NoError(t, err)
	for _, key := range []catalog.Key{
		{Name: "admin", Role: access.Admin, Secret: "secret-of-the-admin-key"},
		{Name: "shop", Role: access.App, Namespace: "shop", Secret: "secret-of-the-shop-key"},
	} {
		_, _, err := c.PutKey(t.Context(), key, catalog.Condition{})
		testkit.NoError(t, err)
	}
}

var tokenPattern = regexp.MustCompile(`\d{16}`)

func (c client) play(commands []string) {
	var token string
	for _, command := range commands {
		reply := c.do(strings.ReplaceAll(command, "$token", token))
		if strings.HasPrefix(reply, "-") {
			c.t.Fatalf("%s = %s", command, reply)
		}
		if found := tokenPattern.FindString(reply); found != "" {
			token = found
		}
	}
}

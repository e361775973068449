package backup_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/cmd/penstock/internal/remote"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

func (c client) number(command string) int64 {
	c.t.Helper()
	n, err := strconv.ParseInt(strings.Trim(c.do(command), `:"`), 10, 64)
	testkit.NoError(c.t, err)
	return n
}

func run(t *testing.T, code int, args ...string) string {
	t.Helper()
	p := testkit.Penstock(t, args...)
	if got := p.Wait(); got != code {
		t.Fatalf("penstock %s: exit code %d, want %d", args[0], got, code)
	}
	return p.Output()
}

func TestBackupOfABusyServerIsOneInstant(t *testing.T) {
	t.Parallel()
	const accounts, secret = 500, "secret-of-the-admin-key"
	config := testkit.WriteFile(t, "penstock.yaml", fmt.Sprintf("access_keys: [{name: ops, role: admin, secret_file: %q}]",
		testkit.WriteFile(t, "secret", secret)))
	s := testkit.Serve(t, "--durability", "relaxed", "--config", config)
	c := dial(t, s.RESP)
	c.want("AUTH "+secret, "+OK")
	for i := range accounts {
		c.do(fmt.Sprintf("MSET account:%d 100 padding:%d %s", i, i, strings.Repeat("x", 8<<10)))
	}
	var transfers sync.WaitGroup
	transfers.Go(func() {
		for i := 0; ; i++ {
			if _, err := c.try(fmt.Sprintf("TRANSFER account:%d account:%d %d", i%accounts, (i*7+1)%accounts, 1+i%9)); err != nil {
				return
			}
		}
	})
	file, dir := newPath(t), newPath(t)
	wantText(t, run(t, 4, "backup", "--url", s.URL, file), "401", "PENSTOCK_KEY")
	wantText(t, run(t, 0, "backup", "--url", s.URL, "--key", secret, file), "Wrote "+file)
	wantText(t, run(t, 1, "verify", s.Dir), "in use by another process")
	c.conn.Close()
	transfers.Wait()

	wantText(t, run(t, 0, "verify", file), "is sound: 1000 keys")
	wantText(t, run(t, 0, "restore", file, dir), "1000 keys")
	wantText(t, run(t, 1, "restore", file, dir), "already holds data")
	restored := open(t, dir, nil)
	var sum, moved int64
	for i := range accounts {
		balance := restored.number(fmt.Sprint("GET account:", i))
		sum, moved = sum+balance, moved+max(balance-100, 0)
	}
	if sum != 100*accounts || moved == 0 {
		t.Errorf("the accounts hold %d, of which %d has moved", sum, moved)
	}
}

func TestTokensGrowAcrossARestore(t *testing.T) {
	const day = 24 * time.Hour
	old := open(t, newPath(t), at(fixtureTime))
	old.do("LEASE a 1000")
	file := old.backup()
	// The original goes on, and a restart a week later moves it to its wall clock.
	last := open(t, "", at(fixtureTime.Add(7*day))).number("LEASE b 1000")

	restore := func(file string, now time.Time, above int64) store {
		t.Helper()
		tool, _ := newTool(now)
		tool.TokensAbove = core.Token(above)
		dir := newPath(t)
		testkit.NoError(t, tool.Restore(t.Context(), file, dir))
		s := open(t, dir, at(now))
		if token := s.number("LEASE c 1000"); token <= last {
			t.Errorf("restored at %v: token %d follows %d", now, token, last)
		}
		last = s.number("LEASE d 1000")
		s.do("DEL c d")
		return s
	}
	restore(file, time.Unix(1000, 0), 0) // a machine that does not know the date
	again := restore(file, fixtureTime.Add(8*day), 0).backup()
	restore(again, fixtureTime.Add(9*day), 0)
	restore(again, fixtureTime.Add(9*day+time.Second), 0)
	restore(file, fixtureTime.Add(10*day), last) // going back two restores needs to be told

	tool, _ := newTool(fixtureTime)
	tool.TokensAbove = 1 << 53
	wantError(t, tool.Restore(t.Context(), file, newPath(t)), "at most")
}

func TestNoDamagedBackupIsAccepted(t *testing.T) {
	s := open(t, "", at(fixtureTime))
	s.do("SET k v")
	whole, err := os.ReadFile(s.backup())
	testkit.NoError(t, err)
	tool, _ := newTool(fixtureTime)
	path := newPath(t)
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1
		for _, data := range [][]byte{flipped, whole[:i]} {
			testkit.NoError(t, os.WriteFile(path, data, 0o600))
			wantError(t, tool.Verify(t.Context(), path), "is damaged at offset")
		}
	}

	dir := newPath(t)
	wantError(t, tool.Restore(t.Context(), path, dir), "penstock repair")
	wantError(t, tool.Verify(t.Context(), dir), "not a data directory")

	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(whole[:len(whole)-24]) }))
	defer server.Close()
	testkit.NoError(t, os.WriteFile(path, whole, 0o600))
	wantError(t, tool.Download(t.Context(), remote.Server{URL: server.URL}, path), "not send a whole backup")
	testkit.NoError(t, tool.Verify(t.Context(), path))
	if left, _ := os.ReadDir(filepath.Dir(path)); len(left) != 1 {
		t.Errorf("a failed download left %v", left)
	}
}

func TestRepairSaysWhatWasLost(t *testing.T) {
	dir := newPath(t)
	s := open(t, dir, at(fixtureTime))
	s.play([]string{"FILLPUT page old 60000", "SET before 1", "RPUSH victim precious", "RPUSH victim more", "SET after 2"})
	s.close()
	edit(t, filepath.Join(dir, "0000000000000001.log"), func(data []byte) []byte {
		return bytes.Replace(data, []byte("precious"), []byte("prexious"), 1)
	})

	tool, out := newTool(fixtureTime)
	wantError(t, tool.Verify(t.Context(), dir), "0000000000000001.log is damaged at offset")
	wantError(t, tool.Repair(t.Context(), dir, dir), "already holds data")
	repaired := newPath(t)
	testkit.NoError(t, tool.Repair(t.Context(), dir, repaired))
	wantText(t, out.String(), "written between 2026-01-15T12:00:00.000Z and 2026", "Dropped 1 cache entries",
		"may be others:\n  namespace \"default\", database 0: \"victim\"", "what was lost:\n  namespace \"default\", database 0: \"victim\"")
	open(t, repaired, at(fixtureTime)).want("MGET before after page", `["1" "2" nil]`)
}

func TestRepairReadsOnAfterEveryKindOfDamage(t *testing.T) {
	const snapshot, log = "0000000000000002.snapshot", "0000000000000002.log"
	zero := func(name string, from, to int) func(string) {
		return func(dir string) {
			edit(t, filepath.Join(dir, name), func(data []byte) []byte { clear(data[from:to]); return data })
		}
	}
	remove := func(name string) func(string) {
		return func(dir string) { testkit.NoError(t, os.Remove(filepath.Join(dir, name))) }
	}
	for _, c := range []struct {
		damage       func(dir string)
		report, left string
	}{
		{zero(snapshot, 0, 32), "bad file header", `["moved" "moved"]`},
		{zero(log, 0, 100), "bad file header", `["moved" "moved"]`},
		{zero(log, 32, 60), "fails its checksum", `["moved" "moved"]`},
		{zero(snapshot, 200, 300), "of a snapshot", `[nil "moved"]`},
		{remove(snapshot), "the file is missing", `[nil "moved"]`},
		{remove(log), "the file is missing", `["moved" nil]`},
	} {
		dir, repaired := copyOf(t, fixtureDir), newPath(t)
		c.damage(dir)
		tool, out := newTool(fixtureTime)
		testkit.NoError(t, tool.Repair(t.Context(), dir, repaired))
		wantText(t, out.String(), c.report)
		s := open(t, repaired, at(fixtureTime))
		s.do("AUTH secret-of-the-admin-key") // unless it is lost, and none is needed
		s.want("MGET snap:renamed log:renamed", c.left)
	}
}

//go:build unix

package history_test

import (
	"flag"
	"testing"

	"github.com/penstock-gateway/penstock/internal/history"
	"github.com/penstock-gateway/penstock/internal/testkit"
)

var (
	crashes = flag.Int("crashes", 10, "how often TestHistoriesAreLinearizable kills the server")
	seed    = flag.Uint64("seed", 1, "of the faults and the calls")
	ballast = flag.Int("ballast", 0, "bytes to write before each crash, to bring on snapshots")
)

// single is one server on its own data directory.
type single struct{ server *testkit.Server }

func (s single) Nodes() []history.Node {
	return []history.Node{{RESP: s.server.RESP, HTTP: s.server.HTTP}}
}
func (s single) Crash(int)  { s.server.Restart() }
func (s single) Pause(int)  { s.server.Pause() }
func (s single) Resume(int) { s.server.Resume() }

func TestHistoriesAreLinearizable(t *testing.T) {
	t.Parallel()
	report := history.Run(t, single{testkit.Serve(t)}, history.Options{Seed: *seed, Crashes: *crashes, Ballast: *ballast})
	for _, v := range report.Violations {
		path, err := v.Draw()
		t.Errorf("not linearizable (picture: %s, %v): %v", path, err, v)
	}
	t.Log(report.Outcomes)

	// A run in which nothing happened would pass too.
	if len(report.Answered) != 3 || report.InDoubt == 0 {
		t.Errorf("answered %v with %d in doubt; want three doors and some doubt", report.Answered, report.InDoubt)
	}
	for _, outcome := range []string{
		"begin: acquired", "begin: pending", "charge: done", "get: fill", "get: busy",
		"acquire: done", "acquire: refused", "transfer: done",
	} {
		if report.Outcomes[outcome] == 0 {
			t.Errorf("no call ended in %q", outcome)
		}
	}
}

// The planted fault is a server that replies before it writes. That is what
// relaxed durability does, and the models hold it to the standard promise.
func TestAServerThatRepliesBeforeItWritesIsCaught(t *testing.T) {
	t.Parallel()
	server := testkit.Serve(t)
	history.Run(t, single{server}, history.Options{}) // stores the policies, which must not be lost
	server.Stop()
	server = testkit.Serve(t, "--data", server.Dir, "--durability", "relaxed")
	for attempt := range uint64(20) {
		if report := history.Run(t, single{server}, history.Options{Seed: attempt, Crashes: 2}); len(report.Violations) > 0 {
			t.Logf("caught in the %s workload", report.Violations[0].Workload())
			return
		}
	}
	t.Error("40 crashes showed no lost write")
}

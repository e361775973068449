package hazards

import (
	"fmt"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A timed is something that lasts for a minute after it is made.
type timed struct{ make, probe, during, after string }

// A probe has no effect that would change its next answer while the thing lasts.
func timedThings() []timed {
	const policy = "POLICY.CHECK api TENANT acme LIMIT "
	same := func(command, during, after string) timed { return timed{command, command, during, after} }
	return []timed{
		{"IDEM paid BEGIN f me 60000 | IDEM paid COMPLETE f me receipt", "IDEM.BEGIN paid f", `["completed"`, `["acquired"`},
		{"SET session 1 PX 60000", "GET session", `"1"`, "nil"},
		{"FILLPUT page html 60000 SWR 600000", "FILLGET page 1000 PEEK", `["HIT"`, `["STALE"`},
		{"JOB.ADD mail letter DELAY 60000", "JOB.DEPTH mail", "[:0 :1", "[:1 :0"},
		same("LEASE lock 60000", "nil", ":"),
		same("ONCE greeting 60000", ":0", ":1"),
		same("LIMIT fixed 1 60000", "nil", ":0"),
		same("LIMIT bucket 1 60000 TOKENS", "nil", ":0"),
		same("LIMIT sliding 1 60000 SLIDING", "nil", ":0"),
		same(policy+"flight concurrency 1 60000", `["refused"`, `["allowed"`),
	}
}

// A machine is a server with its disk and clocks.
type machine struct {
	*server
	clocks
	disk  *simdisk.Disk
	fence int64
}

func newMachine(t *testing.T) *machine {
	m := &machine{disk: simdisk.New()}
	m.server = start(t, config(m.disk, &m.clocks))
	m.wantNewToken()
	return m
}

func (m *machine) makeThings() {
	for _, thing := range timedThings() {
		m.do("%s", thing.make)
	}
}

func (m *machine) wantThings(lasting bool) {
	m.t.Helper()
	m.wantNewToken()
	for _, thing := range timedThings() {
		if lasting {
			m.want(thing.probe, thing.during)
		} else {
			m.want(thing.probe, thing.after)
		}
	}
}

func (m *machine) wantNewToken() {
	m.t.Helper()
	token := m.token(fmt.Sprint("fence:", m.fence))
	if token <= m.fence || token >= 1<<53 {
		m.t.Errorf("token %d follows %d", token, m.fence)
	}
	m.fence = token
}

// wantThingsToEnd checks that things which have 30 s left end then, and no sooner.
func (m *machine) wantThingsToEnd() {
	m.t.Helper()
	m.wantThings(true)
	m.pass(29 * time.Second)
	m.wantThings(true)
	m.pass(2 * time.Second)
	m.wantThings(false)
}

// A halt ends the server and starts it again, with meanwhile in between.
type halt func(m *machine, meanwhile func())

func cleanStop(m *machine, meanwhile func()) {
	if err := m.stop(); err != nil {
		m.t.Fatal(err)
	}
	meanwhile()
	m.server = start(m.t, config(m.disk, &m.clocks))
}

// powerCut comes once the journal has noted the time, as it does within a
// second of a write.
func powerCut(m *machine, meanwhile func()) {
	for range 2 { // the first flush may have been under way
		m.want("SET tick 1", "+OK")
		size := m.node.Backend.Stats().Disk
		testkit.Eventually(m.t, "a flush", func() bool { return m.node.Backend.Stats().Disk > size })
	}
	m.want("SET tick 1", "+OK")
	m.disk = m.disk.AfterPowerLoss(newRand())
	cleanStop(m, meanwhile) // of the old server, on the old disk
}

func forEachJump(t *testing.T, run func(t *testing.T, jump time.Duration)) {
	t.Parallel()
	for _, jump := range []time.Duration{time.Hour, 400 * day, -time.Hour, -400 * day} {
		t.Run(jump.String(), func(t *testing.T) {
			t.Parallel()
			run(t, jump)
		})
	}
}

func forEachHalt(t *testing.T, run func(m *machine, restart halt)) {
	for name, restart := range map[string]halt{"clean stop": cleanStop, "power cut": powerCut} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(newMachine(t), restart)
		})
	}
}

func TestAJumpNeitherEndsNorProlongsAnything(t *testing.T) {
	forEachJump(t, func(t *testing.T, jump time.Duration) {
		m := newMachine(t)
		m.makeThings()
		m.want("IDEM.BEGIN order f LOCK 60000", `["acquired"`)
		m.pass(30 * time.Second)
		m.jump(jump)
		m.want("IDEM.BEGIN order f", `["pending"]`)
		m.wantThingsToEnd()
		m.want("IDEM.BEGIN order f", `["unknown"]`)
	})
}

// A machine that boots with the wrong time has it set right while the server runs.
func TestAnEarlierJumpDoesNotCountAtTheNextStart(t *testing.T) {
	forEachJump(t, func(t *testing.T, jump time.Duration) {
		forEachHalt(t, func(m *machine, restart halt) {
			m.jump(jump)
			m.makeThings()
			m.pass(30 * time.Second)
			restart(m, func() {})
			if err := m.node.Backend.(*embedded.Keyspace).Snapshot(m.t.Context()); err != nil {
				m.t.Fatal(err)
			}
			restart(m, func() {})
			m.wantThingsToEnd()
		})
	})
}

func TestTimeThatTheServerIsDownCounts(t *testing.T) {
	t.Parallel()
	forEachHalt(t, func(m *machine, restart halt) {
		m.jump(day)
		m.makeThings()
		restart(m, func() { m.pass(30 * time.Second) })
		m.wantThingsToEnd()
	})
}

func TestAClockSetBackWhileDownLocksNobodyOut(t *testing.T) {
	t.Parallel()
	forEachHalt(t, func(m *machine, restart halt) {
		m.makeThings()
		m.pass(30 * time.Second)
		restart(m, func() { m.jump(-400 * day) })
		m.wantThingsToEnd()
	})
}

func TestAClockSetBackWhileDownBringsNothingBack(t *testing.T) {
	t.Parallel()
	forEachHalt(t, func(m *machine, restart halt) {
		m.makeThings()
		m.pass(61 * time.Second)
		restart(m, func() { m.jump(-400 * day) })
		m.wantThings(false)
	})
}

// A clock that is set forward while the server is down cannot be told from a
// long stop. What it ends stays ended, and the way back harms nothing.
func TestAClockThatIsWrongForOneRun(t *testing.T) {
	t.Parallel()
	forEachHalt(t, func(m *machine, restart halt) {
		m.makeThings()
		restart(m, func() { m.jump(400 * day) })
		m.wantNewToken()
		restart(m, func() { m.jump(-400 * day) })
		m.wantNewToken()
		m.want("EXISTS paid session lock", ":0")
		m.want("FLUSHALL EVERYTHING", "+OK")
		m.makeThings()
		m.pass(30 * time.Second)
		m.wantThingsToEnd()
	})
}

func TestACalendarQuotaOutlastsNoJumpBack(t *testing.T) {
	t.Parallel()
	const check = "POLICY.CHECK api TENANT acme LIMIT daily fixed_window 1 day"
	for _, jump := range []time.Duration{-time.Hour, -400 * day} {
		m := newMachine(t)
		m.want(check, `["allowed"`)
		m.want(check, `["refused"`)
		m.jump(jump)
		m.pass(12*time.Hour + 2*time.Minute) // it was noon
		m.want(check, `["allowed"`)
	}
}

//go:build unix

package exactlyonce

import (
	"os"
	"syscall"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A moment is when a kill falls for one request. The others are wherever they happen to be.
type moment struct {
	name    string
	at      step
	among   int  // it is one of the next so many such messages
	deliver bool // the message still arrives
}

var moments = []moment{
	{"kill at a random message", anyMessage, 120, true},
	{"kill before COMMIT", commitRequest, 4, false},
	{"kill with COMMIT on its way", commitRequest, 4, true},
	{"kill after COMMIT", commitReply, 4, false},
}

// A fault begins under load before a kill. If it returns an end, it lasts
// until the killed instance is back and has answered.
type fault struct {
	name    string
	percent int  // of the kills
	forgets bool // Penstock loses records
	begin   func(r *run) (end func())
}

var (
	noFault = fault{name: "no other fault", begin: func(*run) func() { return nil }}

	// eviction takes the 30 seconds of a lock, so only long runs have it.
	eviction = fault{name: "service paused until it is evicted", begin: (*run).pauseUntilEvicted}

	faults = []fault{
		{name: "Penstock killed", percent: 3, begin: (*run).killPenstock},
		{name: "Penstock back empty", percent: 2, forgets: true, begin: func(r *run) func() { return r.restorePenstock(r.t.TempDir()) }},
		{name: "Penstock back from an old copy", percent: 2, forgets: true, begin: func(r *run) func() { return r.restorePenstock(r.oldCopy) }},
		{name: "service paused", percent: 10, begin: (*run).pauseOther},
		{name: "COMMIT lost", percent: 5, begin: func(r *run) func() { return r.lose(commitRequest) }},
		{name: "reply to COMMIT lost", percent: 10, begin: func(r *run) func() { return r.lose(commitReply) }},
		{name: "Penstock paused", percent: 2, begin: (*run).pausePenstock},
		{name: "PostgreSQL restarted (fast)", percent: 2, begin: func(r *run) func() { return r.restartPostgres(syscall.SIGINT) }},
		{name: "PostgreSQL restarted (immediate)", percent: 2, begin: func(r *run) func() { return r.restartPostgres(syscall.SIGQUIT) }},
	}
)

// plan has each moment alone, then each fault once, and then a random mix.
// Penstock forgets nothing in the second half, whose records it must all get unasked.
func (r *run) plan(round, rounds int) (moment, fault) {
	if round < len(moments) {
		return moments[round], noFault
	}
	m := moments[max(0, r.rand.IntN(2*len(moments))-len(moments))] // mostly the random one
	if i := round - len(moments); i < len(faults) {
		return m, faults[i]
	}
	if round%500 == 250 {
		return m, eviction
	}
	roll := r.rand.IntN(100)
	for _, f := range faults {
		if roll -= f.percent; roll < 0 {
			if f.forgets && round >= rounds/2 {
				break
			}
			return m, f
		}
	}
	return m, noFault
}

// holdSome holds a random message of the instance that is not about to be killed.
func (r *run) holdSome() (release func(deliver bool)) {
	return r.other.hold(anyMessage, r.rand.IntN(30))
}

func (r *run) pauseOther() func() {
	release := r.holdSome()
	r.other.Pause()
	release(true)
	return r.other.Resume
}

// pauseUntilEvicted stalls an owner just short of its commit, until the other
// instance has answered in its place. Then the owner goes on.
func (r *run) pauseUntilEvicted() func() {
	release := r.other.hold(commitRequest, 0)
	r.other.Pause()
	for amount := range r.payments() {
		testkit.Eventually(r.t, "a stalled owner's key to be taken over", func() bool { return r.answer(amount+1) != "" })
	}
	release(true)
	r.other.Resume()
	return nil
}

func (r *run) lose(at step) func() {
	r.other.hold(at, 0)(false)
	return nil
}

func (r *run) pausePenstock() func() {
	release := r.holdSome()
	r.penstock.Pause()
	release(true)
	return r.penstock.Resume
}

func (r *run) killPenstock() func() {
	release := r.holdSome()
	r.penstock.Kill()
	release(true)
	r.oldCopy = r.t.TempDir()
	testkit.NoError(r.t, os.CopyFS(r.oldCopy, os.DirFS(r.penstock.Dir)))
	return r.penstock.Restart
}

// restorePenstock brings Penstock back from dir at once, under requests that it had known of.
func (r *run) restorePenstock(dir string) func() {
	release := r.holdSome()
	r.penstock.Kill()
	testkit.NoError(r.t, os.RemoveAll(r.penstock.Dir), os.CopyFS(r.penstock.Dir, os.DirFS(dir)))
	r.forgotten = r.payments()
	r.penstock.Restart()
	release(true)
	return nil
}

func (r *run) restartPostgres(shutdown os.Signal) func() {
	release := r.holdSome()
	r.postgres.Signal(shutdown)
	release(true)
	r.postgres.Wait()
	r.postgres.Restart()
	return nil
}

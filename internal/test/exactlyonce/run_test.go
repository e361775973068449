//go:build unix

package exactlyonce

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A run is the programs under test, and what has been done to them.
type run struct {
	ledger

	t             *testing.T
	rand          *rand.Rand
	postgres      *testkit.Postgres
	penstock      *testkit.Server
	victim, other *service

	oldCopy   string // of Penstock's directory
	forgotten int    // Penstock may have lost the records of payments up to this one

	counts  map[string]int
	retries []time.Duration // from an instance's return to its answer
}

func newRun(t *testing.T, seed uint64) *run {
	r := &run{t: t, rand: rand.New(rand.NewPCG(seed, 0)), counts: map[string]int{}}
	r.postgres, r.penstock = testkit.StartPostgres(t), testkit.Serve(t)
	r.victim = startService(t, r.postgres.Addr, r.penstock.RESP)
	r.other = startService(t, r.postgres.Addr, r.penstock.RESP)
	return r
}

// A crowd is goroutines that the test waits for, but not for ever.
type crowd struct{ running atomic.Int64 }

func (c *crowd) start(n int, client func(i int)) {
	c.running.Add(int64(n))
	for i := range n {
		go func() {
			defer c.running.Add(-1)
			client(i)
		}()
	}
}

func (c *crowd) wait(t *testing.T, what string) {
	t.Helper()
	testkit.Eventually(t, what, func() bool { return c.running.Load() == 0 })
}

// round kills an instance once, and returns when every payment has its answer.
// Meanwhile so many rivals send duplicates to both instances.
func (r *run) round(m moment, f fault, rivals int) {
	if r.rand.IntN(2) == 0 {
		r.victim, r.other = r.other, r.victim
	}
	r.counts[m.name]++
	r.counts[f.name]++

	var duplicates crowd
	var over atomic.Bool
	victim, other := r.victim, r.other
	duplicates.start(rivals, func(int) {
		for !over.Load() && r.t.Context().Err() == nil {
			r.payThrice(other, victim)
		}
	})
	end := f.begin(r)
	unanswered := r.kill(m)
	over.Store(true)
	r.restart(unanswered)
	if end != nil {
		end()
	}
	duplicates.wait(r.t, "the duplicates to be answered")
}

// loners is how many clients talk only to the victim, one request at a time.
// Nobody else has their keys, so a retry shows on which side of the commit the kill fell.
const loners = 3

type lastTry struct {
	amount int
	outcome
}

func (r *run) kill(m moment) (unanswered [loners]lastTry) {
	var clients crowd
	clients.start(loners, func(i int) { unanswered[i].amount, unanswered[i].outcome = r.payUntilKilled(r.victim) })
	release := r.victim.hold(m.at, r.rand.IntN(m.among))
	r.victim.kill()
	release(m.deliver)
	clients.wait(r.t, "the clients to notice the kill")
	testkit.Eventually(r.t, "PostgreSQL to notice the kill", func() bool { return r.victim.sessions.Load() == 0 })
	return unanswered
}

const (
	cutBefore = "requests cut off before their commit"
	cutAfter  = "requests cut off after their commit"
)

// restart brings the victim back, which must answer the first retry of each loner.
func (r *run) restart(unanswered [loners]lastTry) {
	r.victim.start()
	back := time.Now()
	var clients crowd
	var mu sync.Mutex
	clients.start(loners, func(i int) {
		last := unanswered[i]
		o := r.try(r.victim, last.amount)
		mu.Lock()
		defer mu.Unlock()
		r.retries = append(r.retries, time.Since(back))
		switch {
		case !o.final():
			r.violate(last.amount, "was %s at its first retry after a kill", o)
		case last.outcome == cutOff && o == ran:
			r.counts[cutBefore]++
		case last.outcome == cutOff && o == replayed:
			r.counts[cutAfter]++
		}
	})
	clients.wait(r.t, "the retries to be answered")
}

package hazards

import (
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/test/simdisk"
)

func newRand() *rand.Rand { return rand.New(rand.NewPCG(8, 2)) }

// A progress is how far each writer has come, and the last token seen.
type progress struct {
	safe, begun []int
	token       int64
}

// A blackout is the disk as a loss of power just before one change would leave it.
type blackout struct {
	progress
	before string // the change, such as "Sync .log"
	disk   *simdisk.Disk
}

// An experiment runs all writers and snapshots at once, and keeps a blackout
// for every change to the disk.
type experiment struct {
	relaxed bool // how the node runs
	lenient bool // whether acknowledged steps may be lost
	filling bool // the disk keeps filling up in the middle of a write
	moving  bool // completed records go to disk once
	stalled bool // the disk takes no write until a step has been acknowledged

	disk *simdisk.Disk
	rng  *rand.Rand

	acknowledged *sync.Cond

	mu        sync.Mutex // guards rng too
	now       progress
	cramped   bool // filling, and between start and stop
	holding   bool // stalled, from the start until that step
	writes    int
	blackouts []blackout
}

func (e *experiment) run(t *testing.T) {
	e.disk, e.rng, e.acknowledged = simdisk.New(), newRand(), sync.NewCond(&e.mu)
	e.now = progress{safe: make([]int, len(writers())), begun: make([]int, len(writers()))}
	e.disk.SetHook(e.beforeChange) // from the very first start
	cfg := config(e.disk, new(clocks))
	cfg.Relaxed = e.relaxed
	s := start(t, cfg)
	e.update(func() { e.cramped, e.holding = e.filling, e.stalled })

	// The writers keep in step, so that each snapshot races all of them.
	var clients []client
	for range writers() {
		clients = append(clients, s.another())
	}
	for n := 1; n <= steps; n++ {
		var wg sync.WaitGroup
		for i, w := range writers() {
			wg.Go(func() { e.step(clients[i], i, w, n) })
		}
		wg.Go(func() {
			token := s.token(fmt.Sprint("fence:", n))
			e.update(func() { e.now.token = max(e.now.token, token) })
		})
		if n%3 == 0 {
			if err := s.node.Backend.(*embedded.Keyspace).Snapshot(t.Context()); err != nil && !e.filling {
				t.Error(err)
			}
		}
		if n == 5 && e.moving {
			if err := s.node.Backend.(*embedded.Keyspace).MoveRecords(t.Context()); err != nil && !e.filling {
				t.Error(err)
			}
		}
		wg.Wait()
	}
	e.update(func() { e.cramped = false })
	e.disk.SetFree(-1)
	if err := s.stop(); err != nil {
		t.Fatal(err)
	}
	e.now.safe = e.now.begun // a clean stop loses nothing
	e.blackouts = append(e.blackouts, blackout{e.now, "nothing", e.disk.AfterPowerLoss(e.rng)})
}

func (e *experiment) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
}

func (e *experiment) step(c client, i int, w writer, n int) {
	e.update(func() { e.now.begun[i] = n })
	result := turnedAway
	for result == turnedAway {
		// Waiting settles a step in doubt. If the next came sooner, it could be in
		// doubt only for having read this one, and not have been applied.
		for result = outcomeOf(c.do("%s", w.step(n))); result != acknowledged && !c.ready(); {
			time.Sleep(time.Millisecond)
		}
	}
	if result == acknowledged && !w.lazy(n) && !e.lenient {
		e.update(func() { e.now.safe[i], e.holding = n, false })
		e.acknowledged.Broadcast()
	}
}

func (e *experiment) beforeChange(op, name string) error {
	time.Sleep(time.Millisecond) // lets a reply that was sent too soon arrive
	e.mu.Lock()
	defer e.mu.Unlock()
	for e.holding {
		e.acknowledged.Wait()
	}
	at := progress{slices.Clone(e.now.safe), slices.Clone(e.now.begun), e.now.token}
	e.blackouts = append(e.blackouts, blackout{at, op + " " + path.Ext(name), e.disk.AfterPowerLoss(e.rng)})
	e.disk.SetFree(-1)
	if e.cramped && op == "WriteAt" {
		if e.writes++; e.writes%4 == 0 {
			e.disk.SetFree(e.rng.IntN(60))
		}
	}
	return nil
}

// losses starts a node after a blackout, and says what is wrong with it.
func (b blackout) losses(t *testing.T, states []state) (found []string) {
	s := start(t, config(b.disk, new(clocks)))
	defer s.stop() //nolint:errcheck // the disk is not used again
	if token := s.token("after"); token <= b.token {
		found = append(found, fmt.Sprintf("token %d follows %d", token, b.token))
	}
	got := readAll(s.client)
	for i, w := range writers() {
		if !slices.ContainsFunc(states[b.safe[i]:b.begun[i]+1], func(s state) bool { return s[i] == got[i] }) {
			found = append(found, fmt.Sprintf("%s is not as after %d to %d steps: %s", w.name, b.safe[i], b.begun[i], got[i]))
		}
	}
	return found
}

func TestPowerLossAtEveryStepOfANode(t *testing.T) {
	t.Parallel()
	states := statesInMemory(t)
	for name, e := range map[string]*experiment{
		"standard":     {moving: true},
		"relaxed":      {relaxed: true, lenient: true},
		"short writes": {filling: true, moving: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e.run(t)
			changes := map[string]int{}
			for i, b := range e.blackouts {
				changes[b.before]++
				for _, loss := range b.losses(t, states) {
					t.Fatalf("power lost before change %d (%s): %s", i, b.before, loss)
				}
			}
			t.Log(len(e.blackouts), changes)
			want := []string{"WriteAt .log", "Sync .log", "Rename .log", "Rename .snapshot", "Sync ", "Remove .log", "Remove .snapshot"}
			if name == "short writes" { // a snapshot may not find room
				want = want[:2]
			}
			for _, change := range want {
				if changes[change] == 0 {
					t.Errorf("the power never failed before %q", change)
				}
			}
		})
	}
}

// The planted fault is a node that replies before it syncs.
func TestPowerLossCatchesAnEarlyReply(t *testing.T) {
	t.Parallel()
	states, e := statesInMemory(t), &experiment{relaxed: true, stalled: true}
	e.run(t)
	if !slices.ContainsFunc(e.blackouts, func(b blackout) bool { return len(b.losses(t, states)) > 0 }) {
		t.Error("no acknowledged write was found missing")
	}
}

func TestPowerLossDuringRecovery(t *testing.T) {
	t.Parallel()
	states, e := statesInMemory(t), new(experiment)
	e.run(t)
	var again []blackout
	for i := 0; i < len(e.blackouts); i += 12 {
		first := e.blackouts[i]
		first.disk.SetHook(func(op, _ string) error {
			e.update(func() { again = append(again, blackout{first.progress, op, first.disk.AfterPowerLoss(e.rng)}) })
			return nil
		})
		if err := start(t, config(first.disk, new(clocks))).stop(); err != nil {
			t.Fatal(err)
		}
	}
	for _, b := range again {
		for _, loss := range b.losses(t, states) {
			t.Fatalf("power lost again before %s: %s", b.before, loss)
		}
	}
}

//go:build unix

package faults_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/jobs"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

// A ledger is the outside world: it counts effects, and has fenced counters.
type ledger struct {
	mu     sync.Mutex
	counts map[string]int
}

func (l *ledger) count(parts ...any) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[fmt.Sprintln(parts...)]
}

func (l *ledger) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := func(what string) string { return fmt.Sprintln(r.FormValue("name"), what) }
	value, _ := strconv.Atoi(r.FormValue("value"))
	fence, _ := strconv.Atoi(r.FormValue("fence"))
	l.counts[key("fence")] = max(l.counts[key("fence")], fence)
	answer := 0
	switch what := r.URL.Path[1:]; {
	case what == "read":
		answer = l.counts[key("value")]
	case what == "write" && fence < l.counts[key("fence")]:
		l.counts[key("refused")]++
	case what == "write":
		l.counts[key("accepted")]++
		l.counts[key("value")], answer = value, 1
	default:
		l.counts[key(fmt.Sprint(what, " ", value))]++
	}
	fmt.Fprint(w, answer)
}

// A trial is one victim that halts at one step. The step also names its queue,
// lock or schedule.
type trial struct {
	role, step string
	process    *testkit.Process
	gate       io.Closer
}

func trials() (all []*trial) {
	for role, steps := range map[string][]string{
		"worker":    {"after-fetch", "in-job", "before-ack", "after-ack", "before-retry", "after-retry"},
		"holder":    {"after-acquire", "before-write", "before-release"},
		"scheduler": {"before-claim", "after-claim", "in-task"},
	} {
		for _, step := range steps {
			all = append(all, &trial{role: role, step: step})
		}
	}
	return all
}

const jobsPerQueue = 6

type stage struct {
	*testing.T
	ledger
	fault  string
	url    string // of the ledger
	server *testkit.Server
	client *penstock.Client
	epoch  time.Time // the victims' clock
	trials []*trial
}

func (s *stage) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func TestFaultAtEveryStep(t *testing.T) {
	for _, fault := range []string{"victim killed", "victim paused", "server killed", "server paused"} {
		t.Run(fault, func(t *testing.T) {
			s := newStage(t, fault)
			s.strike()
			s.survive()
			for _, tr := range s.trials {
				s.finish(tr)
				s.judge(tr)
			}
		})
	}
}

// newStage returns once every victim has halted at its step.
func newStage(t *testing.T, fault string) *stage {
	s := &stage{T: t, fault: fault, server: testkit.Serve(t), epoch: time.Now().Truncate(time.Minute), trials: trials()}
	s.counts = map[string]int{}
	world := httptest.NewServer(&s.ledger)
	t.Cleanup(world.Close)
	var err error
	s.url = world.URL
	s.client, err = penstock.Dial(t.Context(), s.server.RESP, penstock.WithTimeout(testkit.Timeout))
	s.check(err)
	t.Cleanup(func() { s.client.Close() })

	for _, tr := range s.trials {
		for i := 0; tr.role == "worker" && i < jobsPerQueue; i++ {
			_, err := jobs.Queue[int](tr.step).Enqueue(t.Context(), s.client, i)
			s.check(err)
		}
		cmd := exec.Command(os.Args[0], "victim", tr.role, tr.step, s.server.RESP, s.url, fmt.Sprint(s.epoch.Unix()))
		cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
		tr.gate, err = cmd.StdinPipe()
		s.check(err)
		tr.process = testkit.Start(t, cmd)
	}
	s.each(func(tr *trial) { tr.process.WaitLog("halted") })
	return s
}

func (s *stage) each(do func(*trial)) {
	for _, tr := range s.trials {
		do(tr)
	}
}

func (s *stage) release(tr *trial) {
	s.check(tr.gate.Close())
	tr.process.WaitLog("resumed")
}

// strike lets the victims of a server fault take their next step into it.
func (s *stage) strike() {
	switch s.fault {
	case "victim killed":
		s.each(func(tr *trial) { tr.process.Kill() })
	case "victim paused":
		s.each(func(tr *trial) { tr.process.Pause() })
	case "server killed":
		s.server.Kill()
		s.each(s.release)
		s.server.Restart()
	case "server paused":
		s.server.Pause()
		s.each(s.release)
		time.Sleep(ttl) // so that every lease lapses
		s.server.Resume()
	}
}

// survive has a healthy peer of each victim do all that there is to do.
func (s *stage) survive() {
	ctx, stop := context.WithTimeout(s.Context(), testkit.Timeout)
	var workers, others sync.WaitGroup
	defer workers.Wait()
	defer stop()
	defer others.Wait()
	report := func(err error) {
		if err != nil {
			s.Error(err)
		}
	}
	s.each(func(tr *trial) {
		switch peer := (actor{s.client, tr.step, s.url, func(string) {}}); tr.role {
		case "worker":
			workers.Go(func() { report(peer.work(ctx)) })
		case "holder":
			others.Go(func() { report(peer.increment(ctx)) })
		default:
			others.Go(func() {
				report(cmp.Or(peer.fire(ctx, s.epoch.Add(59*time.Second)), peer.fire(ctx, s.epoch.Add(time.Minute))))
			})
		}
	})
	s.each(func(tr *trial) {
		testkit.Eventually(s, "the queue "+tr.step+" to be empty", func() bool {
			depth, err := s.client.QueueDepth(ctx, tr.step)
			return err == nil && depth == core.Depth{}
		})
	})
}

// finish lets a victim that is still alive do its worst, and end.
func (s *stage) finish(tr *trial) {
	switch s.fault {
	case "victim killed":
		return
	case "victim paused":
		tr.process.Resume()
		s.release(tr)
	}
	if tr.role == "worker" {
		tr.process.Stop()
	} else if tr.process.Wait() != 0 {
		s.Errorf("%s: the victim failed: %s", tr.step, tr.process.Output())
	}
}

func (s *stage) judge(tr *trial) {
	switch tr.role {
	case "worker":
		for i := range jobsPerQueue {
			if s.count(tr.step, "job", i) == 0 {
				s.Errorf("%s: job %d was lost", tr.step, i)
			}
		}
	case "holder":
		if value, accepted := s.count(tr.step, "value"), s.count(tr.step, "accepted"); value != accepted || value == 0 {
			s.Errorf("%s: %d increments were accepted, and the counter is %d", tr.step, accepted, value)
		}
		if s.fault == "victim paused" && tr.step == "before-write" && s.count(tr.step, "refused") == 0 {
			s.Error("the fence did not refuse the paused holder")
		}
	default:
		first, second := s.count(tr.step, "window", s.epoch.Unix()), s.count(tr.step, "window", s.epoch.Unix()+60)
		// A window goes unrun only if its winner fails between the claim and the task.
		mayBeLost := tr.step == "after-claim" || tr.step == "before-claim" && s.fault == "server paused"
		if first > 1 || first == 0 && !mayBeLost || second != 1 {
			s.Errorf("%s: the windows ran %d and %d times", tr.step, first, second)
		}
	}
}

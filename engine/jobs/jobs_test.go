package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/jobs"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

const queue = jobs.Queue[string]("q")

type rig struct {
	*testing.T
	*engine.Engine
	start time.Time

	mu   sync.Mutex
	runs []string // "value#attempt@second"
}

func inBubble(t *testing.T, test func(*rig), options ...engine.Option) {
	synctest.Test(t, func(t *testing.T) {
		store, err := engine.Open("", options...)
		testkit.NoError(t, err)
		t.Cleanup(func() { store.Close() })
		test(&rig{T: t, Engine: store, start: time.Now()})
	})
}

func (r *rig) add(values ...string) {
	for _, value := range values {
		_, err := queue.Enqueue(r.Context(), r, value)
		testkit.NoError(r, err)
	}
}

// work starts a worker, and returns what stops it.
func (r *rig) work(store core.Jobs, opts jobs.Options, handle func(context.Context, string) error) func() {
	ctx, cancel := context.WithCancel(r.Context())
	opts.Logger = slog.New(slog.DiscardHandler)
	ended := make(chan error)
	go func() {
		ended <- queue.Work(ctx, store, opts, func(ctx context.Context, job jobs.Job[string]) error {
			r.mu.Lock()
			r.runs = append(r.runs, fmt.Sprintf("%s#%d@%d", job.Value, job.Attempt, time.Since(r.start)/time.Second))
			r.mu.Unlock()
			return handle(ctx, job.Value)
		})
	}()
	stop := sync.OnceFunc(func() { cancel(); testkit.NoError(r, <-ended) })
	r.Cleanup(stop)
	synctest.Wait()
	return stop
}

func (r *rig) expect(runs string, depth core.Depth) {
	r.Helper()
	synctest.Wait()
	got, err := r.QueueDepth(r.Context(), "q")
	testkit.NoError(r, err)
	r.mu.Lock()
	defer r.mu.Unlock()
	if ran := strings.Join(r.runs, " "); ran != runs || got != depth {
		r.Errorf("ran %q, leaving %+v; want %q, leaving %+v", ran, got, runs, depth)
	}
}

func takes(d time.Duration) func(context.Context, string) error {
	return func(ctx context.Context, _ string) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestThreeRetriesThenADeadLetter(t *testing.T) {
	inBubble(t, func(r *rig) {
		var delays []time.Duration
		last := time.Now()
		r.add("a")
		r.work(r, jobs.Options{}, func(context.Context, string) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			delays, last = append(delays, time.Since(last).Truncate(time.Second)), time.Now()
			panic("oops")
		})
		time.Sleep(20 * time.Second)
		letters, err := r.DeadLetters(r.Context(), "q", "", 10)
		testkit.NoError(r, err)
		r.mu.Lock()
		defer r.mu.Unlock()
		if fmt.Sprint(delays) != "[0s 1s 2s 4s]" || len(letters) != 1 || !strings.HasPrefix(letters[0].Reason, "panic: oops") {
			r.Errorf("ran after %v, and left %+v", delays, letters)
		}
	})
}

func TestHopelessJobsAreNotRetried(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a")
		_, err := jobs.Queue[[]byte]("q").Enqueue(r.Context(), r, []byte("no JSON"))
		testkit.NoError(r, err)
		r.work(r, jobs.Options{}, func(context.Context, string) error { return fmt.Errorf("x: %w", jobs.Permanent(errors.New("no"))) })
		r.expect("a#1@0", core.Depth{Dead: 2})
	})
}

func TestConcurrencyIsBoundedAndAStopIsGraceful(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a", "a", "a", "a", "a")
		stop := r.work(r, jobs.Options{Concurrency: 2}, takes(2*time.Second))
		r.expect("a#1@0 a#1@0", core.Depth{Ready: 3, Running: 2})
		time.Sleep(3 * time.Second)
		stop()
		r.expect("a#1@0 a#1@0 a#1@2 a#1@2", core.Depth{Ready: 1})
	})
}

func TestSlowJobIsKeptUntilAStopGivesItBack(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("a")
		stop := r.work(r, jobs.Options{Lease: time.Second, Drain: 3 * time.Second}, takes(time.Hour))
		r.work(r, jobs.Options{}, takes(0))
		time.Sleep(5 * time.Second)
		stop()
		r.expect("a#1@0 a#1@8", core.Depth{})
	})
}

// A link is a store that can be cut off.
type link struct {
	core.Jobs
	cut atomic.Bool
}

func (l *link) FetchJobs(ctx context.Context, queue string, fetch core.Fetch) ([]core.Delivery, error) {
	if l.cut.Load() {
		return nil, core.ErrUnavailable
	}
	return l.Jobs.FetchJobs(ctx, queue, fetch)
}

func (l *link) ExtendJobs(ctx context.Context, queue string, d time.Duration, receipts ...string) ([]bool, error) {
	if l.cut.Load() {
		return nil, core.ErrUnavailable
	}
	return l.Jobs.ExtendJobs(ctx, queue, d, receipts...)
}

func (l *link) AckJobs(ctx context.Context, queue string, receipts ...string) ([]bool, error) {
	if l.cut.Load() {
		return nil, core.ErrUnavailable
	}
	return l.Jobs.AckJobs(ctx, queue, receipts...)
}

func TestSilentWorkerLosesItsJobAfter30Seconds(t *testing.T) {
	inBubble(t, func(r *rig) {
		l, cause := &link{Jobs: r}, make(chan error, 1)
		r.add("a")
		r.work(l, jobs.Options{Concurrency: 1}, func(ctx context.Context, _ string) error {
			<-ctx.Done()
			cause <- context.Cause(ctx)
			return ctx.Err()
		})
		l.cut.Store(true)
		r.work(r, jobs.Options{}, takes(0))
		time.Sleep(31 * time.Second)
		l.cut.Store(false)
		if err := <-cause; !errors.Is(err, jobs.ErrTakenOver) {
			r.Errorf("the first handler was cancelled by %v", err)
		}
		r.expect("a#1@0 a#2@30", core.Depth{})
	})
}

func TestOutageRepeatsNoJob(t *testing.T) {
	inBubble(t, func(r *rig) {
		l := &link{Jobs: r}
		r.add("a")
		r.work(l, jobs.Options{Concurrency: 1, Lease: time.Second}, takes(time.Second))
		l.cut.Store(true)
		time.Sleep(5 * time.Second)
		l.cut.Store(false)
		time.Sleep(time.Second)
		r.expect("a#1@0", core.Depth{})
	})
}

func TestRestartedWorkerTakesItsOwnJobsFirst(t *testing.T) {
	inBubble(t, func(r *rig) {
		r.add("mine", "next")
		_, err := r.FetchJobs(r.Context(), "q", core.Fetch{Worker: "me"})
		testkit.NoError(r, err)
		r.work(r, jobs.Options{Name: "me", Concurrency: 1}, takes(0))
		r.expect("mine#2@0 next#1@0", core.Depth{})
	})
}

func TestFullStoreCanBeWorkedOff(t *testing.T) {
	inBubble(t, func(r *rig) {
		var err error
		var added int
		for ; err == nil; added++ {
			_, err = queue.Enqueue(r.Context(), r, strings.Repeat("x", 100<<10))
		}
		if !errors.Is(err, core.ErrFull) {
			r.Fatal(err)
		}
		r.work(r, jobs.Options{Attempts: 2}, func(context.Context, string) error { return errors.New("no") })
		time.Sleep(2 * time.Second)
		if depth, _ := r.QueueDepth(r.Context(), "q"); depth != (core.Depth{Dead: added - 1}) {
			r.Errorf("%d jobs left %+v", added-1, depth)
		}
	}, engine.WithMaxMemory(2<<20))
}

func TestWrongOptionsEndTheWorker(t *testing.T) {
	inBubble(t, func(r *rig) {
		for _, opts := range []jobs.Options{{Name: "a b"}, {Concurrency: -1}, {Lease: 30}} {
			if err := queue.Work(r.Context(), r, opts, nil); !errors.Is(err, core.ErrInvalid) {
				r.Errorf("%+v: got %v", opts, err)
			}
		}
	})
}

func TestAJobIsDueAtItsTimeAndItsKeyIsKeptFromThen(t *testing.T) {
	inBubble(t, func(r *rig) {
		add := func(value string, options ...jobs.EnqueueOption) {
			_, err := queue.Enqueue(r.Context(), r, value, append(options, jobs.Key("k"), jobs.Keep(time.Minute))...)
			testkit.NoError(r, err)
		}
		r.work(r, jobs.Options{}, takes(0))
		add("first", jobs.At(r.start.Add(10*time.Second)))
		time.Sleep(69 * time.Second)
		add("duplicate")
		time.Sleep(time.Second)
		add("second")
		r.expect("first#1@10 second#1@70", core.Depth{})
	})
}

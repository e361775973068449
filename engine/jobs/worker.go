package jobs

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/hold"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// fetchWait is how long one fetch waits for a job. It bounds how long a dead
// connection can go unnoticed.
const fetchWait = 20 * time.Second

type worker struct {
	Options
	store  core.Jobs
	queue  string
	handle func(context.Context, core.Delivery) error

	life     context.Context // of the jobs; it outlasts the fetching by up to Drain
	slots    chan struct{}   // has an element for each job that runs or is being fetched
	handlers sync.WaitGroup

	mu      sync.Mutex
	running map[string]context.CancelCauseFunc // by receipt
}

func newWorker(store core.Jobs, queue string, opts Options, handle func(context.Context, core.Delivery) error) *worker {
	opts = opts.withDefaults()
	opts.Logger = opts.Logger.With("queue", queue, "worker", opts.Name)
	return &worker{
		Options: opts, store: store, queue: queue, handle: handle,
		slots: make(chan struct{}, opts.Concurrency), running: make(map[string]context.CancelCauseFunc),
	}
}

func (w *worker) work(ctx context.Context) error {
	detached := context.WithoutCancel(ctx)
	life, stopJobs := context.WithCancelCause(detached)
	defer stopJobs(nil)
	w.life = life

	// Leases are kept until the last handler returns, even one that was cancelled.
	renewing, stopRenewing := context.WithCancel(detached)
	var renewal hold.Renewal
	renewal.Start(w.Lease, time.Now(), func() hold.Next { return w.renew(renewing) })

	err := w.fetchUntil(ctx)
	cutOff := time.AfterFunc(w.Drain, func() { stopJobs(ErrStopped) })
	w.handlers.Wait()
	cutOff.Stop()
	stopRenewing()
	renewal.StopAndWait()

	leaving, cancel := context.WithTimeout(detached, hold.CallTimeout)
	defer cancel()
	if _, leaveErr := w.store.LeaveQueue(leaving, w.queue, w.Name); leaveErr != nil && err == nil {
		w.Logger.Warn("penstock: could not give jobs back; their leases will expire", "error", leaveErr)
	}
	return err
}

func (w *worker) fetchUntil(ctx context.Context) error {
	fetch := core.Fetch{Worker: w.Name, Lease: w.Lease, Attempts: w.Attempts, Wait: fetchWait, Resume: true}
	for {
		if fetch.Count = w.reserve(ctx); ctx.Err() != nil {
			return nil
		}
		jobs, err := w.store.FetchJobs(ctx, w.queue, fetch)
		if err != nil {
			jobs = nil
		}
		for range fetch.Count - len(jobs) {
			<-w.slots
		}
		for _, job := range jobs {
			w.start(job)
		}
		switch {
		case err == nil:
			fetch.Resume = false
		case ctx.Err() != nil:
		case !hold.Passing(err):
			return err
		default:
			w.Logger.Warn("penstock: could not fetch jobs", "error", err)
			// Leases may have expired in the outage. Renewing them comes first, or
			// the next fetch would take this worker's own jobs over.
			for timing.Sleep(ctx, hold.RetryGap(w.Lease)) && hold.Passing(w.extend(ctx)) {
				continue
			}
		}
	}
}

// reserve waits for a free slot, and takes all that there are.
func (w *worker) reserve(ctx context.Context) int {
	select {
	case w.slots <- struct{}{}:
	case <-ctx.Done():
		return 0
	}
	// Only this goroutine fills slots, so these cannot block.
	more := min(cap(w.slots)-len(w.slots), core.MaxJobBatch-1)
	for range more {
		w.slots <- struct{}{}
	}
	return 1 + more
}

func (w *worker) start(job core.Delivery) {
	ctx, cancel := context.WithCancelCause(w.life)
	w.mu.Lock()
	w.running[job.Receipt] = cancel
	w.mu.Unlock()
	w.handlers.Go(func() {
		defer func() {
			w.mu.Lock()
			delete(w.running, job.Receipt)
			w.mu.Unlock()
			cancel(nil)
			<-w.slots
		}()
		// A handler that fails because it was cancelled says nothing about its job.
		if err := w.attempt(ctx, job); err == nil || ctx.Err() == nil {
			w.report(job, err)
		}
	})
}

func (w *worker) attempt(ctx context.Context, job core.Delivery) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v\n%s", p, debug.Stack())
		}
	}()
	return w.handle(ctx, job)
}

// report tells the store how an attempt ended, through an outage if need be.
func (w *worker) report(job core.Delivery, failure error) {
	tell := w.verdict(job, failure)
	for {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(w.life), hold.CallTimeout)
		err := tell(ctx)
		cancel()
		if err == nil || errors.Is(err, core.ErrNotOwner) {
			return
		}
		if !hold.Passing(err) || !timing.Sleep(w.life, hold.RetryGap(w.Lease)) {
			w.Logger.Warn("penstock: could not report a job; it will run again", "job", job.ID, "error", err)
			return
		}
	}
}

func (w *worker) verdict(job core.Delivery, failure error) func(context.Context) error {
	if failure == nil {
		return func(ctx context.Context) error {
			_, err := w.store.AckJobs(ctx, w.queue, job.Receipt)
			return err
		}
	}
	if _, hopeless := errors.AsType[permanent](failure); hopeless || job.Attempt >= w.Attempts {
		w.Logger.Error("penstock: job failed for good", "job", job.ID, "attempt", job.Attempt, "error", failure)
		return func(ctx context.Context) error { return w.store.BuryJob(ctx, w.queue, job.Receipt, failure.Error()) }
	}
	delay := min(max(w.Backoff(job.Attempt), 0), core.MaxDuration)
	w.Logger.Warn("penstock: job failed", "job", job.ID, "attempt", job.Attempt, "retry_in", delay, "error", failure)
	return func(ctx context.Context) error {
		return w.store.RetryJob(ctx, w.queue, job.Receipt, delay, failure.Error())
	}
}

func (w *worker) renew(ctx context.Context) hold.Next {
	if err := w.extend(ctx); err != nil && ctx.Err() == nil {
		w.Logger.Warn("penstock: could not renew the leases of jobs", "error", err)
		return hold.Soon
	}
	return hold.OnSchedule
}

// extend renews every lease, and cancels the jobs that have been taken over.
func (w *worker) extend(ctx context.Context) error {
	w.mu.Lock()
	running := maps.Clone(w.running)
	w.mu.Unlock()
	for receipts := range slices.Chunk(slices.Collect(maps.Keys(running)), core.MaxJobBatch) {
		held, err := w.store.ExtendJobs(ctx, w.queue, w.Lease, receipts...)
		if err != nil {
			return err
		}
		for i, receipt := range receipts {
			if !held[i] {
				running[receipt](ErrTakenOver)
			}
		}
	}
	return nil
}

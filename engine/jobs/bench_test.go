package jobs_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine"
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/jobs"
	"github.com/penstock-gateway/penstock/internal/test/testkit"
)

type store interface {
	core.Enqueuer
	core.Jobs
	core.Queues
	Close() error
}

// onDisk runs a benchmark on both stores, at standard durability.
func onDisk(b *testing.B, run func(*testing.B, store)) {
	on := func(b *testing.B, s store, err error) {
		testkit.NoError(b, err)
		defer s.Close()
		b.ResetTimer()
		run(b, s)
		b.StopTimer()
		if depth, err := s.QueueDepth(b.Context(), "q"); err != nil || depth != (core.Depth{}) {
			b.Errorf("left %+v, %v", depth, err)
		}
	}
	b.Run("embedded", func(b *testing.B) {
		s, err := engine.Open(b.TempDir())
		on(b, s, err)
	})
	b.Run("server", func(b *testing.B) {
		s, err := penstock.Dial(b.Context(), testkit.Serve(b).RESP)
		on(b, s, err)
	})
}

// consume works in the background until b.N jobs are handled and acknowledged.
func consume[T any](b *testing.B, s store, handle func(n int64, value T)) (wait func()) {
	ctx, stop := context.WithCancel(b.Context())
	ended := make(chan error, 1)
	var handled atomic.Int64
	go func() {
		defer stop()
		ended <- jobs.Queue[T]("q").Work(ctx, s, jobs.Options{Concurrency: 256}, func(_ context.Context, job jobs.Job[T]) error {
			n := handled.Add(1)
			if handle(n-1, job.Value); n == int64(b.N) {
				stop()
			}
			return nil
		})
	}()
	return func() { testkit.NoError(b, <-ended) }
}

// BenchmarkThroughput enqueues, delivers and acknowledges jobs of 100 bytes,
// with 128 producers that each wait for their reply.
func BenchmarkThroughput(b *testing.B) {
	onDisk(b, func(b *testing.B, s store) {
		wait := consume(b, s, func(int64, []byte) {})
		var producers sync.WaitGroup
		var sent atomic.Int64
		failed := make(chan error, 128)
		for range cap(failed) {
			producers.Go(func() {
				for payload := make([]byte, 100); sent.Add(1) <= int64(b.N); {
					if _, err := jobs.Queue[[]byte]("q").Enqueue(b.Context(), s, payload); err != nil {
						failed <- err
						return
					}
				}
			})
		}
		producers.Wait()
		close(failed)
		testkit.NoError(b, <-failed)
		wait()
		b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
	})
}

// BenchmarkDelay measures how late a handler starts on a quiet store that gets
// 100 delayed jobs a second. It fails if one is early.
func BenchmarkDelay(b *testing.B) {
	onDisk(b, func(b *testing.B, s store) {
		late := make([]time.Duration, b.N)
		wait := consume(b, s, func(n int64, due time.Time) { late[n] = time.Since(due) })
		pace := time.NewTicker(10 * time.Millisecond)
		defer pace.Stop()
		for i := range b.N {
			<-pace.C
			delay := 100*time.Millisecond + time.Duration(i%97)*time.Millisecond
			_, err := jobs.Queue[time.Time]("q").Enqueue(b.Context(), s, time.Now().Add(delay), jobs.After(delay))
			testkit.NoError(b, err)
		}
		wait()
		if slices.Sort(late); late[0] < 0 {
			b.Errorf("a job was %v early", -late[0])
		}
		for name, rank := range map[string]int{"min": 0, "p50": b.N / 2, "p99": b.N * 99 / 100} {
			b.ReportMetric(late[rank].Seconds()*1000, name+"-ms-late")
		}
	})
}

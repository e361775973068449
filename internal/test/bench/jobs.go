package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	driver "github.com/valkey-io/valkey-go"

	client "github.com/penstock-gateway/penstock/clients/go/penstock"
	"github.com/penstock-gateway/penstock/engine/jobs"
)

const (
	producers = 128 // each waits for its reply
	batch     = 256 // jobs that the worker holds at once
)

func jobRows() []row {
	return []row{{
		name: "Jobs enqueued, delivered and acknowledged", beside: "Valkey streams, `always`", unit: perSecond,
		ours: working(standard, penstockQueue), theirs: working(valkeyAlways, streamQueue),
	}}
}

// A queue's work runs until ctx ends, and reports the jobs that it has handled.
type queue struct {
	enqueue func(ctx context.Context, payload []byte) error
	work    func(ctx context.Context, handled func(jobs int)) error
}

func penstockQueue(ctx context.Context, addr string) (queue, error) {
	const q = jobs.Queue[[]byte]("q")
	c, err := client.Dial(ctx, addr)
	return queue{
		enqueue: func(ctx context.Context, payload []byte) error {
			_, err := q.Enqueue(ctx, c, payload)
			return err
		},
		work: func(ctx context.Context, handled func(int)) error {
			return q.Work(ctx, c, jobs.Options{Concurrency: batch}, func(context.Context, jobs.Job[[]byte]) error {
				handled(1)
				return nil
			})
		},
	}, err
}

// streamQueue is the least that a queue on a consumer group can do.
func streamQueue(ctx context.Context, addr string) (queue, error) {
	c, err := driver.NewClient(driver.ClientOption{InitAddress: []string{addr}, DisableCache: true, ForceSingleClient: true, PipelineMultiplex: -1})
	if err != nil {
		return queue{}, err
	}
	return queue{
		enqueue: func(ctx context.Context, payload []byte) error {
			return c.Do(ctx, c.B().Xadd().Key("q").Id("*").FieldValue().FieldValue("job", string(payload)).Build()).Error()
		},
		work: func(stop context.Context, handled func(int)) error {
			for stop.Err() == nil {
				read, err := c.Do(ctx, c.B().Xreadgroup().Group("g", "w").Count(batch).Block(100).Streams().Key("q").Id(">").Build()).AsXRead()
				if driver.IsValkeyNil(err) {
					continue
				} else if err != nil {
					return err
				}
				var ids []string
				for _, entry := range read["q"] {
					ids = append(ids, entry.ID)
				}
				handled(len(ids))
				done := c.DoMulti(ctx, c.B().Xack().Key("q").Group("g").Id(ids...).Build(), c.B().Xdel().Key("q").Id(ids...).Build())
				if err := errors.Join(done[0].Error(), done[1].Error()); err != nil {
					return err
				}
			}
			return nil
		},
	}, c.Do(ctx, c.B().XgroupCreate().Key("q").Group("g").Id("0").Mkstream().Build()).Error()
}

// working times a fixed number of jobs of 100 bytes, up to the last acknowledgement.
func working(start store, open func(context.Context, string) (queue, error)) side {
	return func(l *lab) func() (sample, error) {
		server := start(l)
		q, err := open(l.ctx, server.addr)
		l.check(err)
		total := int64(25_000 * l.seconds)
		return func() (sample, error) {
			ctx, stop := context.WithCancel(l.ctx)
			defer stop()
			var sent, handled atomic.Int64
			var wg sync.WaitGroup
			failures := make([]error, producers)
			began, cpu := time.Now(), cpuTime([]*process{server})
			for i := range producers {
				wg.Go(func() {
					for payload := make([]byte, 100); failures[i] == nil && sent.Add(1) <= total; {
						if failures[i] = q.enqueue(l.ctx, payload); failures[i] != nil {
							stop()
						}
					}
				})
			}
			err := q.work(ctx, func(jobs int) {
				if handled.Add(int64(jobs)) >= total {
					stop()
				}
			})
			wg.Wait()
			return sample{
				value: float64(total) / time.Since(began).Seconds(),
				cpu:   (cpuTime([]*process{server}) - cpu) / time.Duration(total),
			}, errors.Join(append(failures, err)...)
		}
	}
}

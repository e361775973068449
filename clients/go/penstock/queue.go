package penstock

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

var (
	_ core.Enqueuer = (*Client)(nil)
	_ core.Jobs     = (*Client)(nil)
	_ core.Queues   = (*Client)(nil)
)

// Enqueue implements [core.Enqueuer]. After a lost reply a job with a key is
// sent again, and may then be reported as a duplicate of itself.
func (c *Client) Enqueue(ctx context.Context, queue string, job core.NewJob) (core.Enqueued, error) {
	cmd := newCommand(job.Key != "", "JOB.ADD", queue).payload("payload", job.Payload, core.MaxPayloadSize).
		millisOption("DELAY", "delay", job.Delay).timeOption("AT", roundUp(job.At)).
		textOption("KEY", job.Key).millisOption("KEEP", "keep", job.Keep)
	r, err := c.do(ctx, cmd)
	if err != nil {
		return core.Enqueued{}, err
	}
	f := r.fields()
	added := core.Enqueued{ID: f.text(), Duplicate: f.int() == 1}
	return added, f.end()
}

// FetchJobs implements [core.Jobs]. Jobs whose reply was lost are delivered
// again when their lease expires.
func (c *Client) FetchJobs(ctx context.Context, queue string, fetch core.Fetch) ([]core.Delivery, error) {
	cmd := newCommand(onlyOnce, "JOB.FETCH", queue, fetch.Worker).intOption("COUNT", int64(fetch.Count)).
		millisOption("LEASE", "lease", fetch.Lease).flag("RESUME", fetch.Resume).mayBeLarge()
	if fetch.Attempts != 0 {
		cmd.add("ATTEMPTS").int(int64(fetch.Attempts))
	}
	r, err := c.await(ctx, cmd, fetch.Wait, func(r reply) bool { return len(r.fields().rest) == 0 })
	return rows(r, err, func(f *fields) core.Delivery {
		return core.Delivery{ID: f.text(), Receipt: f.text(), Attempt: int(f.int()), Payload: f.bytes()}
	})
}

// ExtendJobs implements [core.Jobs].
func (c *Client) ExtendJobs(ctx context.Context, queue string, d time.Duration, receipts ...string) ([]bool, error) {
	return c.eachReceipt(ctx, newCommand(repeatable, "JOB.EXTEND", queue).millis("lease", d), receipts)
}

// AckJobs implements [core.Jobs]. After a lost reply it is sent again, and then
// reports false for what its first run deleted.
func (c *Client) AckJobs(ctx context.Context, queue string, receipts ...string) ([]bool, error) {
	return c.eachReceipt(ctx, newCommand(repeatable, "JOB.ACK", queue), receipts)
}

func (c *Client) eachReceipt(ctx context.Context, cmd *command, receipts []string) ([]bool, error) {
	if len(receipts) == 0 {
		return nil, nil
	}
	r, err := c.do(ctx, cmd.add(receipts...))
	if err != nil {
		return nil, err
	}
	f, held := r.fields(), make([]bool, len(receipts))
	for i := range held {
		held[i] = f.int() == 1
	}
	return held, f.end()
}

// RetryJob implements [core.Jobs].
func (c *Client) RetryJob(ctx context.Context, queue, receipt string, delay time.Duration, reason string) error {
	return c.giveUp(ctx, newCommand(repeatable, "JOB.RETRY", queue, receipt).millis("delay", delay).add(clipped(reason)))
}

// BuryJob implements [core.Jobs].
func (c *Client) BuryJob(ctx context.Context, queue, receipt, reason string) error {
	return c.giveUp(ctx, newCommand(repeatable, "JOB.BURY", queue, receipt, clipped(reason)))
}

// clipped keeps a huge error, of which the server stores only the start, from
// being refused.
func clipped(reason string) string { return reason[:min(len(reason), core.MaxKeySize)] }

// LeaveQueue implements [core.Jobs].
func (c *Client) LeaveQueue(ctx context.Context, queue, worker string) (int, error) {
	return c.count(ctx, newCommand(repeatable, "JOB.LEAVE", queue, worker))
}

// QueueNames implements [core.Queues].
func (c *Client) QueueNames(ctx context.Context) ([]string, error) {
	r, err := c.do(ctx, newCommand(repeatable, "JOB.QUEUES"))
	if err != nil {
		return nil, err
	}
	f := r.fields()
	names := make([]string, len(f.rest))
	for i := range names {
		names[i] = f.text()
	}
	return names, f.end()
}

// QueueDepth implements [core.Queues].
func (c *Client) QueueDepth(ctx context.Context, queue string) (core.Depth, error) {
	r, err := c.do(ctx, newCommand(repeatable, "JOB.DEPTH", queue))
	if err != nil {
		return core.Depth{}, err
	}
	f := r.fields()
	depth := core.Depth{Ready: int(f.int()), Delayed: int(f.int()), Running: int(f.int()), Dead: int(f.int())}
	return depth, f.end()
}

// DeadLetters implements [core.Queues].
func (c *Client) DeadLetters(ctx context.Context, queue, after string, count int) ([]core.DeadLetter, error) {
	r, err := c.do(ctx, newCommand(repeatable, "JOB.DEAD", queue, "COUNT").int(int64(count)).textOption("AFTER", after).mayBeLarge())
	return rows(r, err, func(f *fields) core.DeadLetter {
		return core.DeadLetter{
			ID: f.text(), JobID: f.text(), Attempts: int(f.int()), Died: time.UnixMilli(f.int()), Reason: f.text(), Payload: f.bytes(),
		}
	})
}

// Requeue implements [core.Queues].
func (c *Client) Requeue(ctx context.Context, queue string, letters ...string) (int, error) {
	return c.eachLetter(ctx, "JOB.REQUEUE", queue, letters)
}

// Discard implements [core.Queues].
func (c *Client) Discard(ctx context.Context, queue string, letters ...string) (int, error) {
	return c.eachLetter(ctx, "JOB.DISCARD", queue, letters)
}

func (c *Client) eachLetter(ctx context.Context, name, queue string, letters []string) (int, error) {
	if len(letters) == 0 {
		return 0, nil
	}
	return c.count(ctx, newCommand(repeatable, name, queue).add(letters...))
}

// count runs a command that answers a number.
func (c *Client) count(ctx context.Context, cmd *command) (int, error) {
	r, err := c.do(ctx, cmd)
	if err != nil {
		return 0, err
	}
	n, err := r.int()
	return int(n), err
}

// rows reads a reply that is an array of arrays, unless the call failed.
func rows[T any](r reply, err error, item func(*fields) T) ([]T, error) {
	if err != nil {
		return nil, err
	}
	f := fields{rest: []reply{r}}
	items := list(&f, item)
	return items, f.end()
}

package command

import (
	"context"
	"math"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/queue"
)

func jobCommands() []Command {
	// The queue store runs operations of its own.
	const reads = NoTx | NoMulti | NoScript
	const writes = reads | Write
	return []Command{
		{Name: "JOB.ADD", Arity: -3, Flags: writes, Run: jobAddCmd,
			Syntax:  "queue payload [DELAY ms | AT unix_ms] [KEY key [KEEP ms]]",
			Summary: "Enqueues a job and answers its ID, and 1 if the key made it a duplicate."},
		{Name: "JOB.FETCH", Arity: -3, Flags: writes | Blocking, Prepare: declareQueue, Run: jobFetchCmd,
			Syntax:  "queue worker [COUNT n] [LEASE ms] [ATTEMPTS n] [RESUME] [WAIT ms]",
			Summary: "Leases jobs that are due, and answers the ID, receipt, attempt and payload of each."},
		{Name: "JOB.EXTEND", Arity: -4, Flags: writes, Run: jobExtendCmd,
			Syntax: "queue lease_ms receipt...", Summary: "Renews leases, and answers for each receipt whether it holds its job."},
		{Name: "JOB.ACK", Arity: -3, Flags: writes, Run: jobAckCmd,
			Syntax: "queue receipt...", Summary: "Deletes finished jobs, and answers for each receipt whether it held its job."},
		{Name: "JOB.RETRY", Arity: 5, Flags: writes, Run: jobRetryCmd,
			Syntax: "queue receipt delay_ms reason", Summary: "Makes a failed job due again after a delay."},
		{Name: "JOB.BURY", Arity: 4, Flags: writes, Run: jobBuryCmd,
			Syntax: "queue receipt reason", Summary: "Moves a failed job to the dead letters."},
		{Name: "JOB.LEAVE", Arity: 3, Flags: writes, Run: jobLeaveCmd,
			Syntax: "queue worker", Summary: "Frees a worker's jobs without counting their attempts."},
		{Name: "JOB.QUEUES", Arity: 1, Flags: reads, Run: jobQueuesCmd,
			Summary: "Lists the queues."},
		{Name: "JOB.DEPTH", Arity: 2, Flags: reads, Run: jobDepthCmd,
			Syntax: "queue", Summary: "Counts the ready, delayed, running and dead jobs."},
		{Name: "JOB.DEAD", Arity: -2, Flags: reads, Run: jobDeadCmd,
			Syntax:  "queue [AFTER letter] [COUNT n]",
			Summary: "Lists dead letters: the letter's ID, the job's ID, attempts, time, reason and payload."},
		{Name: "JOB.REQUEUE", Arity: -3, Flags: writes, Run: lettersCmd(queue.Store.Requeue),
			Syntax: "queue letter...", Summary: "Turns dead letters back into jobs."},
		{Name: "JOB.DISCARD", Arity: -3, Flags: writes, Run: lettersCmd(queue.Store.Discard),
			Syntax: "queue letter...", Summary: "Deletes dead letters."},
	}
}

// declareQueue tells the session which key a fetch parks on.
func declareQueue(c *Call) error {
	c.Declare(queue.Key(View(c.Args[1])))
	return nil
}

func (c *Call) caller() queue.Caller {
	return queue.Caller{Space: c.session.space, WaitBudget: c.WaitBudget(), Receipt: &c.Receipt}
}

// Time takes a date in Unix milliseconds.
func (p *Parser) Time(name string) time.Time {
	const endOfYear9999 = 253_402_300_799_999
	return time.UnixMilli(p.Between(name, 0, endOfYear9999))
}

// Span takes a number of milliseconds that may be zero.
func (p *Parser) Span(name string) time.Duration {
	return time.Duration(p.Between(name, 0, MaxMillis)) * time.Millisecond
}

// Name takes an argument that must not be empty.
func (p *Parser) Name(name string) string {
	arg := p.Bytes()
	if len(arg) == 0 {
		p.Fail(Errorf("ERR %s must not be empty", name))
	}
	return string(arg)
}

func jobAddCmd(c *Call) error {
	job := core.NewJob{Payload: c.Args[2]}
	p := c.Parse(3)
	for p.More() {
		switch {
		case p.Option("DELAY"):
			job.Delay = p.Span("delay")
		case p.Option("AT"):
			job.At = p.Time("at")
		case p.Option("KEY"):
			job.Key = p.Name("key")
		case p.Option("KEEP"):
			job.Keep = p.Millis("keep")
		default:
			p.Fail(ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	added, err := c.Node.Queues.Enqueue(c.session.ctx, c.caller(), string(c.Args[1]), job)
	c.Array(2)
	c.Text(added.ID)
	c.Bool(added.Duplicate)
	return err
}

func jobFetchCmd(c *Call) error {
	fetch := core.Fetch{Worker: string(c.Args[2])}
	p := c.Parse(3)
	for p.More() {
		switch {
		case p.Option("COUNT"):
			fetch.Count = int(p.Between("count", 1, core.MaxJobBatch))
		case p.Option("LEASE"):
			fetch.Lease = p.Millis("lease")
		case p.Option("ATTEMPTS"):
			fetch.Attempts = int(p.Between("attempts", 1, math.MaxInt32))
		case p.Option("RESUME"):
			fetch.Resume = true
		case p.Option("WAIT"):
			fetch.Wait = p.Wait()
		default:
			p.Fail(ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	jobs, err := c.Node.Queues.Fetch(c.session.ctx, c.caller(), string(c.Args[1]), fetch)
	c.Array(len(jobs))
	for _, job := range jobs {
		c.Array(4)
		c.Text(job.ID)
		c.Text(job.Receipt)
		c.Count(job.Attempt)
		c.Bulk(job.Payload)
	}
	return err
}

func jobExtendCmd(c *Call) error {
	p := c.Parse(2)
	lease, receipts := p.Millis("lease"), texts(p.Rest())
	if err := p.End(); err != nil {
		return err
	}
	return c.bools(c.Node.Queues.Extend(c.session.ctx, c.caller(), string(c.Args[1]), lease, receipts))
}

func jobAckCmd(c *Call) error {
	return c.bools(c.Node.Queues.Ack(c.session.ctx, c.caller(), string(c.Args[1]), texts(c.Args[2:])))
}

func texts(args [][]byte) []string {
	out := make([]string, len(args))
	for i, arg := range args {
		out[i] = string(arg)
	}
	return out
}

func (c *Call) bools(answers []bool, err error) error {
	c.Array(len(answers))
	for _, answer := range answers {
		c.Bool(answer)
	}
	return err
}

func jobRetryCmd(c *Call) error {
	p := c.Parse(2)
	receipt, delay, reason := string(p.Bytes()), p.Span("delay"), string(p.Bytes())
	if err := p.End(); err != nil {
		return err
	}
	return c.Owned(c.Node.Queues.Retry(c.session.ctx, c.caller(), string(c.Args[1]), receipt, delay, reason))
}

func jobBuryCmd(c *Call) error {
	return c.Owned(c.Node.Queues.Bury(c.session.ctx, c.caller(), string(c.Args[1]), string(c.Args[2]), string(c.Args[3])))
}

func jobLeaveCmd(c *Call) error {
	n, err := c.Node.Queues.Leave(c.session.ctx, c.caller(), string(c.Args[1]), string(c.Args[2]))
	c.Count(n)
	return err
}

func jobQueuesCmd(c *Call) error {
	names, err := c.Node.Queues.Names(c.session.ctx, c.caller())
	c.Array(len(names))
	for _, name := range names {
		c.Text(name)
	}
	return err
}

func jobDepthCmd(c *Call) error {
	depth, err := c.Node.Queues.Depth(c.session.ctx, c.caller(), string(c.Args[1]))
	c.Array(4)
	for _, n := range []int{depth.Ready, depth.Delayed, depth.Running, depth.Dead} {
		c.Count(n)
	}
	return err
}

func jobDeadCmd(c *Call) error {
	after, count := "", 100
	p := c.Parse(2)
	for p.More() {
		switch {
		case p.Option("AFTER"):
			after = string(p.Bytes())
		case p.Option("COUNT"):
			count = int(p.Between("count", 1, core.MaxJobBatch))
		default:
			p.Fail(ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	letters, err := c.Node.Queues.Dead(c.session.ctx, c.caller(), string(c.Args[1]), after, count)
	c.Array(len(letters))
	for _, letter := range letters {
		c.Array(6)
		c.Text(letter.ID)
		c.Text(letter.JobID)
		c.Count(letter.Attempts)
		c.Int(letter.Died.UnixMilli())
		c.Text(letter.Reason)
		if c.session.grant.Role == access.Read {
			letter.Payload = nil
		}
		c.Bulk(letter.Payload)
	}
	return err
}

func lettersCmd(act func(queue.Store, context.Context, queue.Caller, string, []string) (int, error)) func(*Call) error {
	return func(c *Call) error {
		n, err := act(c.Node.Queues, c.session.ctx, c.caller(), string(c.Args[1]), texts(c.Args[2:]))
		c.Count(n)
		return err
	}
}

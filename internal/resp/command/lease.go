package command

import (
	"errors"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/ops"
)

func leaseCommands() []Command {
	return []Command{
		{Name: "LEASE", Arity: -3, Flags: Write | Blocking | Overlaps, Keys: OneKey, Prepare: declareSpare, Run: leaseCmd,
			Syntax: "key ttl_ms [WAIT ms]", Summary: "Takes a lock and answers its fencing token, or nil while it is held."},
		{Name: "SEMAPHORE", Arity: -4, Flags: Write | Blocking | Overlaps, Keys: OneKey, Prepare: declareSpare, Run: semaphoreCmd,
			Syntax: "key max ttl_ms [WAIT ms]", Summary: "Takes one of `max` slots and answers its token, or nil while all are held."},
		{Name: "RENEW", Arity: 4, Flags: Write | Overlaps, Keys: OneKey, Prepare: declareSpare, Run: renewalCmd("ttl_ms", ops.RenewLease),
			Syntax: "key token ttl_ms", Summary: "Makes a lock or slot last for `ttl_ms` from now."},
		{Name: "RELEASE", Arity: 3, Flags: Write, Keys: OneKey, Prepare: declareSpare, Run: tokenCmd(ops.ReleaseLease),
			Syntax: "key token", Summary: "Frees a lock or slot."},
		{Name: "WINDOW", Arity: -5, Flags: Write | Blocking, Keys: OneKey, Prepare: declareWindowLog, Run: windowCmd,
			Syntax:  "key start_ms claim_id ttl_ms [WAIT ms]",
			Summary: "Takes one window of a schedule and the lock on `key`: `acquired` with the token, `taken`, or `busy` while the lock is held."},
	}
}

func leaseCmd(c *Call) error {
	p := c.Parse(2)
	return acquireLease(c, &p, 0)
}

func semaphoreCmd(c *Call) error {
	p := c.Parse(2)
	return acquireLease(c, &p, p.Between("max", 1, core.MaxCount))
}

func acquireLease(c *Call, p *Parser, holders int64) error {
	want := core.Lease{Holders: holders, TTL: p.Millis("ttl_ms")}
	if p.Word("WAIT") {
		want.Wait = p.Wait()
	}
	if err := p.End(); err != nil {
		return err
	}
	token, err := ops.Acquire(c.Tx, c.Args[1], want, c.WaitBudget())
	if errors.Is(err, core.ErrHeld) {
		c.Null()
		return nil
	}
	c.Int(int64(token))
	return err
}

func declareSpare(c *Call) error {
	c.Declare(ops.SpareKey(c.Args[1]))
	return nil
}

func declareWindowLog(c *Call) error {
	c.Declare(ops.WindowLogKey(c.Args[1]))
	return declareSpare(c)
}

func windowCmd(c *Call) error {
	p := c.Parse(2)
	want := core.WindowClaim{Start: p.Time("start"), ID: string(p.Bytes()), TTL: p.Millis("ttl_ms")}
	if p.Word("WAIT") {
		want.Wait = p.Wait()
	}
	if err := p.End(); err != nil {
		return err
	}
	switch token, err := ops.ClaimWindow(c.Tx, c.Args[1], want, c.WaitBudget()); {
	case errors.Is(err, core.ErrHeld):
		c.Array(1)
		c.Text("busy")
	case err != nil:
		return err
	case token == 0:
		c.Array(1)
		c.Text("taken")
	default:
		c.Array(2)
		c.Text("acquired")
		c.Int(int64(token))
	}
	return nil
}

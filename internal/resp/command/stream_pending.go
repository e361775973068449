package command

import (
	"math"
	"strconv"

	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
)

// autoClaimCount is how many entries XAUTOCLAIM takes unless told.
const autoClaimCount = 100

func xpendingCommands() []Command {
	return []Command{
		{Name: "XACK", Arity: -4, Flags: writes, Keys: oneKey, Run: xack,
			Syntax: "key group id...", Summary: "Acknowledges pending entries."},
		{Name: "XPENDING", Arity: -3, Flags: Opaque | reads, Keys: oneKey, Run: xpending,
			Syntax: "key group [[IDLE ms] start end count [consumer]]", Summary: "Sums up or lists the entries that await acknowledgement."},
		{Name: "XCLAIM", Arity: -6, Flags: writes, Keys: oneKey, Run: xclaim,
			Syntax:  "key group consumer min_idle_ms id... [IDLE ms] [TIME unix_ms] [RETRYCOUNT n] [FORCE] [JUSTID] [LASTID id]",
			Summary: "Takes over pending entries that have been idle long enough."},
		{Name: "XAUTOCLAIM", Arity: -6, Flags: writes, Keys: oneKey, Run: xautoclaim,
			Syntax: "key group consumer min_idle_ms start [COUNT n] [JUSTID]", Summary: "Finds idle pending entries and takes them over."},
	}
}

// group opens the group of "COMMAND key group".
func (c *Call) group() (streams.Group, error) {
	g, err := streams.OpenGroup(c.Embedded(), c.Args[1], string(c.Args[2]))
	if missingGroup(err) {
		err = errorf("NOGROUP No such key '%s' or consumer group '%s'", c.Args[1], c.Args[2])
	}
	return g, err
}

func xack(c *Call) error {
	g, err := streams.OpenGroup(c.Embedded(), c.Args[1], string(c.Args[2]))
	if missingGroup(err) {
		return c.answerCount(0, nil)
	}
	if err != nil {
		return err
	}
	p := c.Parse(3)
	ids := p.IDs()
	if err := p.End(); err != nil {
		return err
	}
	return c.answerCount(g.Ack(ids...))
}

func xpending(c *Call) error {
	if len(c.Args) == 3 {
		return xpendingSummary(c)
	}
	filter, count, err := c.pendingFilter()
	if err != nil {
		return err
	}
	g, err := c.group()
	if err != nil {
		return err
	}
	mark, n := c.Mark(), 0
	for p := range g.Unacknowledged(filter) {
		if int64(n) >= count {
			break
		}
		c.Array(4)
		c.id(p.ID)
		c.Text(p.Owner.Name)
		c.Int(g.Idle(p))
		c.Int(p.Deliveries)
		n++
	}
	c.ArrayAt(mark, n)
	return nil
}

func (c *Call) pendingFilter() (f streams.Filter, count int64, err error) {
	p := c.Parse(3)
	if p.Left() < 3 || p.Left() > 6 {
		p.Fail(errSyntax)
	}
	if p.Word("IDLE") {
		f.MinIdle = p.Int()
	}
	low, high, count := p.Bytes(), p.Bytes(), p.Int()
	f.First, f.Last = p.rangeStart(low), p.rangeEnd(high)
	if p.More() {
		f.Consumer = new(string(p.Bytes()))
	}
	return f, count, p.End()
}

func xpendingSummary(c *Call) error {
	g, err := c.group()
	if err != nil {
		return err
	}
	c.Array(4)
	if c.Count(g.PendingCount()); g.PendingCount() == 0 {
		c.Null()
		c.Null()
		c.NullArray()
		return nil
	}
	first, last := g.PendingBounds()
	c.id(first)
	c.id(last)
	mark, n := c.Mark(), 0
	for consumer := range g.Consumers() {
		if consumer.PendingCount() > 0 {
			c.Array(2)
			c.Text(consumer.Name)
			c.Text(strconv.Itoa(consumer.PendingCount()))
			n++
		}
	}
	c.ArrayAt(mark, n)
	return nil
}

// claimInt takes an integer, and names it in Redis's words if it is none.
func (p *Parser) claimInt(what string) int64 {
	n, ok := parseInt(p.Bytes())
	if !ok {
		p.Fail(errorf("ERR Invalid %s argument for %s", what, p.call.cmd.Name))
	}
	return n
}

// claim takes the consumer and the least idle time.
func (p *Parser) claim() streams.Claim {
	return streams.Claim{Consumer: string(p.Bytes()), MinIdle: p.claimInt("min-idle-time"), Bytes: deliveryBytes}
}

func (p *Parser) claimOptions(claim *streams.Claim) {
	wall := p.call.Tx.Wall()
	for p.More() {
		switch {
		case p.Word("FORCE"):
			claim.Force = true
		case p.Word("JUSTID"):
			claim.Uncounted, claim.Bytes = true, 0
		case p.Valued("IDLE", 1):
			claim.Idle = p.claimInt("IDLE option")
		case p.Valued("TIME", 1):
			claim.Idle = wall - max(p.claimInt("TIME option"), -1)
		case p.Valued("RETRYCOUNT", 1):
			if claim.Deliveries = new(p.claimInt("RETRYCOUNT option")); *claim.Deliveries < 0 {
				claim.Deliveries = nil
			}
		case p.Valued("LASTID", 1):
			claim.Advance = p.ID()
		default:
			p.Fail(errorf("ERR Unrecognized XCLAIM option '%s'", p.Bytes()))
		}
	}
	// A client's clock may be off, so a time that cannot be right means now.
	if claim.Idle < 0 || claim.Idle > wall {
		claim.Idle = 0
	}
}

func xclaim(c *Call) error {
	g, err := c.group()
	if err != nil {
		return err
	}
	p := c.Parse(3)
	claim := p.claim()
	var ids []collection.ID
	for p.More() {
		if _, ok := parseID(p.args[0], 0); !ok {
			break
		}
		ids = append(ids, p.ID())
	}
	p.claimOptions(&claim)
	if err := p.End(); err != nil {
		return err
	}
	out, err := g.Claim(claim, ids...)
	c.claimed(out.Entries, claim.Uncounted)
	return err
}

func xautoclaim(c *Call) error {
	p := c.Parse(3)
	claim, from, count := p.claim(), p.rangeStart(p.Bytes()), autoClaimCount
	for p.More() {
		switch {
		case p.Valued("COUNT", 1):
			count = int(min(p.IntOr(1, math.MaxInt64/16, "ERR COUNT must be > 0"), math.MaxInt))
		case p.Word("JUSTID"):
			claim.Uncounted, claim.Bytes = true, 0
		default:
			p.Fail(errSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	g, err := c.group()
	if err != nil {
		return err
	}
	out, err := g.AutoClaim(claim, from, count)
	c.Array(3)
	c.id(out.Next)
	c.claimed(out.Entries, claim.Uncounted)
	c.Array(len(out.Gone))
	for _, id := range out.Gone {
		c.id(id)
	}
	return err
}

func (c *Call) claimed(batch []streams.Delivery, justIDs bool) {
	if !justIDs {
		c.deliveries(batch)
		return
	}
	c.Array(len(batch))
	for _, d := range batch {
		c.id(d.ID)
	}
}

package redis

import (
	"math"
	"strconv"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
)

// autoClaimCount is how many entries XAUTOCLAIM takes unless told.
const autoClaimCount = 100

func xpendingCommands() []command.Command {
	return []command.Command{
		{Name: "XACK", Arity: -4, Flags: writes, Keys: command.OneKey, Run: xack,
			Syntax: "key group id...", Summary: "Acknowledges pending entries."},
		{Name: "XPENDING", Arity: -3, Flags: command.Opaque | reads, Keys: command.OneKey, Run: xpending,
			Syntax: "key group [[IDLE ms] start end count [consumer]]", Summary: "Sums up or lists the entries that await acknowledgement."},
		{Name: "XCLAIM", Arity: -6, Flags: writes, Keys: command.OneKey, Run: xclaim,
			Syntax:  "key group consumer min_idle_ms id... [IDLE ms] [TIME unix_ms] [RETRYCOUNT n] [FORCE] [JUSTID] [LASTID id]",
			Summary: "Takes over pending entries that have been idle long enough."},
		{Name: "XAUTOCLAIM", Arity: -6, Flags: writes, Keys: command.OneKey, Run: xautoclaim,
			Syntax: "key group consumer min_idle_ms start [COUNT n] [JUSTID]", Summary: "Finds idle pending entries and takes them over."},
	}
}

// loadGroup opens the group of "COMMAND key group".
func loadGroup(c *command.Call) (streams.Group, error) {
	g, err := streams.OpenGroup(c.Embedded(), c.Args[1], string(c.Args[2]))
	if missingGroup(err) {
		err = command.Errorf("NOGROUP No such key '%s' or consumer group '%s'", c.Args[1], c.Args[2])
	}
	return g, err
}

func xack(c *command.Call) error {
	g, err := streams.OpenGroup(c.Embedded(), c.Args[1], string(c.Args[2]))
	if missingGroup(err) {
		return c.Counted(0, nil)
	}
	if err != nil {
		return err
	}
	p := c.Parse(3)
	ids := parseIDs(&p)
	if err := p.End(); err != nil {
		return err
	}
	return c.Counted(g.Ack(ids...))
}

func xpending(c *command.Call) error {
	if len(c.Args) == 3 {
		return xpendingSummary(c)
	}
	filter, count, err := parsePendingFilter(c)
	if err != nil {
		return err
	}
	g, err := loadGroup(c)
	if err != nil {
		return err
	}
	mark, n := c.Mark(), 0
	for p := range g.Unacknowledged(filter) {
		if int64(n) >= count {
			break
		}
		c.Array(4)
		answerID(c, p.ID)
		c.Text(p.Owner.Name)
		c.Int(g.Idle(p))
		c.Int(p.Deliveries)
		n++
	}
	c.ArrayAt(mark, n)
	return nil
}

func parsePendingFilter(c *command.Call) (f streams.Filter, count int64, err error) {
	p := c.Parse(3)
	if p.Left() < 3 || p.Left() > 6 {
		p.Fail(command.ErrSyntax)
	}
	if p.Word("IDLE") {
		f.MinIdle = p.Int()
	}
	low, high, count := p.Bytes(), p.Bytes(), p.Int()
	f.First, f.Last = rangeStart(&p, low), rangeEnd(&p, high)
	if p.More() {
		f.Consumer = new(string(p.Bytes()))
	}
	return f, count, p.End()
}

func xpendingSummary(c *command.Call) error {
	g, err := loadGroup(c)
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
	answerID(c, first)
	answerID(c, last)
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
func claimInt(p *command.Parser, what string) int64 {
	n, ok := command.ParseInt(p.Bytes())
	if !ok {
		p.Fail(command.Errorf("ERR Invalid %s argument for %s", what, p.Call.Command.Name))
	}
	return n
}

// parseClaim takes the consumer and the least idle time.
func parseClaim(p *command.Parser) streams.Claim {
	return streams.Claim{Consumer: string(p.Bytes()), MinIdle: claimInt(p, "min-idle-time"), Bytes: deliveryBytes}
}

func parseClaimOptions(p *command.Parser, claim *streams.Claim) {
	wall := p.Call.Tx.Wall()
	for p.More() {
		switch {
		case p.Word("FORCE"):
			claim.Force = true
		case p.Word("JUSTID"):
			claim.Uncounted, claim.Bytes = true, 0
		case p.Valued("IDLE", 1):
			claim.Idle = claimInt(p, "IDLE option")
		case p.Valued("TIME", 1):
			claim.Idle = wall - max(claimInt(p, "TIME option"), -1)
		case p.Valued("RETRYCOUNT", 1):
			if claim.Deliveries = new(claimInt(p, "RETRYCOUNT option")); *claim.Deliveries < 0 {
				claim.Deliveries = nil
			}
		case p.Valued("LASTID", 1):
			claim.Advance = parseOneID(p)
		default:
			p.Fail(command.Errorf("ERR Unrecognized XCLAIM option '%s'", p.Bytes()))
		}
	}
	// A client's clock may be off, so a time that cannot be right means now.
	if claim.Idle < 0 || claim.Idle > wall {
		claim.Idle = 0
	}
}

func xclaim(c *command.Call) error {
	g, err := loadGroup(c)
	if err != nil {
		return err
	}
	p := c.Parse(3)
	claim := parseClaim(&p)
	var ids []collection.ID
	for p.More() {
		if _, ok := parseID(p.Peek()[0], 0); !ok {
			break
		}
		ids = append(ids, parseOneID(&p))
	}
	parseClaimOptions(&p, &claim)
	if err := p.End(); err != nil {
		return err
	}
	out, err := g.Claim(claim, ids...)
	answerClaimed(c, out.Entries, claim.Uncounted)
	return err
}

func xautoclaim(c *command.Call) error {
	p := c.Parse(3)
	claim, from, count := parseClaim(&p), rangeStart(&p, p.Bytes()), autoClaimCount
	for p.More() {
		switch {
		case p.Valued("COUNT", 1):
			count = int(min(p.IntOr(1, math.MaxInt64/16, "ERR COUNT must be > 0"), math.MaxInt))
		case p.Word("JUSTID"):
			claim.Uncounted, claim.Bytes = true, 0
		default:
			p.Fail(command.ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	g, err := loadGroup(c)
	if err != nil {
		return err
	}
	out, err := g.AutoClaim(claim, from, count)
	c.Array(3)
	answerID(c, out.Next)
	answerClaimed(c, out.Entries, claim.Uncounted)
	c.Array(len(out.Gone))
	for _, id := range out.Gone {
		answerID(c, id)
	}
	return err
}

func answerClaimed(c *command.Call, batch []streams.Delivery, justIDs bool) {
	if !justIDs {
		answerDeliveries(c, batch)
		return
	}
	c.Array(len(batch))
	for _, d := range batch {
		answerID(c, d.ID)
	}
}

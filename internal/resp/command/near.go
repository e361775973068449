package command

import (
	"math"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
	"github.com/penstock-gateway/penstock/internal/store/lend"
)

// A nearCopy is the option COPY of FILLGET: what a client's near cache has.
type nearCopy struct {
	version core.Token // zero for none
	holder  int64      // likewise
}

func (p *Parser) nearCopy() *nearCopy {
	return &nearCopy{core.Token(p.Between("version", 0, math.MaxInt64)), p.Between("holder", 0, math.MaxInt64)}
}

// isCurrent reports whether the client needs no value, because it has the fresh one.
func (n *nearCopy) isCurrent(c *Call, lookup core.Lookup) bool {
	return n != nil && n.version != 0 && !lookup.Refresh && n.version == ops.FreshVersion(c.Tx, c.Args[1])
}

// hit answers with the value unless the client has it, its version, and for how
// long it is lent. That is null where nothing is.
func (n *nearCopy) hit(c *Call, value []byte) {
	version := ops.FreshVersion(c.Tx, c.Args[1])
	c.Array(4)
	c.Text("HIT")
	c.BulkOrNull(value, version == 0 || version != n.version)
	c.Int(int64(version))
	switch tx, ok := c.Tx.(*embedded.Tx); {
	case !ok || c.nested || !tx.Lends():
		c.Null()
	case n.holder == 0:
		c.Int(0)
	default:
		c.Int(lend.Shorten(tx.Lend(c.Args[1], n.holder)).Milliseconds())
	}
}

func fillWatchCmd(c *Call) error {
	const maxHits = 1 << 32
	p := c.Parse(1)
	hits := p.Between("hits", 0, maxHits)
	release := p.More() && p.Option("RELEASE")
	if err := p.End(); err != nil {
		return err
	}
	s := c.session
	if s.holder == nil {
		s.holder = s.embedded.Lender().Join()
	}
	arrived, waited := c.State.(time.Time)
	if !waited {
		arrived = time.Now()
		c.State = arrived
		c.Node.Stats.AddMany(stats.CacheHit, hits)
		s.holder.Acknowledge()
	}
	if release {
		s.holder.Release()
		c.OK()
		return nil
	}

	held := time.Since(arrived) // the client times its lease from when it asked
	renewal, due := s.holder.Renew()
	if !due {
		c.Receipt.Parked = s.holder
		return nil
	}
	// Whoever revokes a key then outwaits the leases, so look only after granting one.
	if err := s.Ended(); err != nil {
		return err
	}
	c.Array(3)
	c.Int(renewal.Holder)
	c.Int(lend.Shorten(held + lend.Lease).Milliseconds())
	c.Array(len(renewal.Keys))
	for _, key := range renewal.Keys {
		c.Text(key)
	}
	return nil
}

func (s *Session) stopHolding() {
	if s.holder != nil {
		s.holder.Leave()
		s.holder = nil
	}
}

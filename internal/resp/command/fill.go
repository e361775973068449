package command

import (
	"math"
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

func cacheCommands() []Command {
	const itemOptions = " [SWR ms] [KEEP ms] [TAG tag]..."
	return []Command{
		{Name: "FILLGET", Arity: -3, Flags: Write | Blocking | Overlaps, Keys: OneKey, Run: fillGetCmd,
			Syntax:  "key fill_ms [WAIT ms] [PEEK] [REFRESH] [WITHKEPT] [MAXSIZE bytes] [COPY version holder]",
			Summary: "Reads an entry, and gives one caller a token to rebuild it when it is missing or stale."},
		{Name: "FILLSET", Arity: -5, Flags: Write | Overlaps, Keys: OneKey, Prepare: declareSpare, Run: fillSetCmd,
			Syntax: "key value ttl_ms token" + itemOptions, Summary: "Stores the entry if the token is still live."},
		{Name: "FILLPUT", Arity: -4, Flags: Write, Keys: OneKey, Prepare: declareSpare, Run: fillPutCmd,
			Syntax: "key value ttl_ms" + itemOptions, Summary: "Stores an entry without a token, and cancels any."},
		{Name: "FILLRENEW", Arity: 4, Flags: Write | Overlaps, Keys: OneKey, Run: renewalCmd("fill_ms", ops.RenewFill),
			Syntax: "key token fill_ms", Summary: "Makes the token last for `fill_ms` from now."},
		{Name: "FILLABANDON", Arity: 3, Flags: Write | Overlaps, Keys: OneKey, Run: tokenCmd(ops.AbandonFill),
			Syntax: "key token", Summary: "Gives the token back, so that a waiter takes over."},
		{Name: "FILLWATCH", Arity: -2, Flags: Blocking | Embedded | NoTx | NoScript | NoMulti, Role: access.App, Run: fillWatchCmd,
			Syntax: "hits [RELEASE]", Summary: "Renews or gives up the read lease of a near cache, and names the keys that it must drop."},
		{Name: "INVALIDATE", Arity: -1, Flags: Write, Keys: KeySpec{Find: invalidatedKeys}, Run: invalidateCmd,
			Syntax: "[KEY key]... [TAG tag]...", Summary: "Removes entries by key and by tag, and defeats their fills in flight."},
	}
}

// renewalCmd is the handler of a command that takes a key, a token and a time.
func renewalCmd(name string, op func(backend.Tx, []byte, core.Token, time.Duration) error) func(*Call) error {
	return func(c *Call) error {
		p := c.Parse(2)
		token, d := p.Token(), p.Millis(name)
		if err := p.End(); err != nil {
			return err
		}
		return c.Owned(op(c.Tx, c.Args[1], token, d))
	}
}

func fillGetCmd(c *Call) error {
	p := c.Parse(2)
	lookup := core.Lookup{Fill: p.Millis("fill_ms")}
	withKept, maxSize := false, 0
	var near *nearCopy
	for p.More() {
		switch {
		case p.Option("WAIT"):
			lookup.Wait = p.Wait()
		case p.Option("PEEK"):
			lookup.Peek = true
		case p.Option("REFRESH"):
			lookup.Refresh = true
		case p.Option("WITHKEPT"):
			withKept = true
		case p.Option("MAXSIZE"):
			maxSize = p.maxSize()
		case p.Option("COPY"):
			near = p.nearCopy()
		default:
			p.Fail(ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	if maxSize > 0 {
		if value, ok := ops.Text(c.Tx.Get(c.Args[1])); ok && len(value) > maxSize && !near.isCurrent(c, lookup) {
			c.tooLarge(len(value))
			return nil
		}
	}
	entry, err := ops.Lookup(c.Tx, c.Args[1], lookup, c.WaitBudget())
	if err != nil {
		return err
	}
	c.unchanged = entry.Token == 0
	if near != nil && entry.State == core.Hit {
		near.hit(c, entry.Value)
	} else {
		c.entry(entry, withKept)
	}
	return nil
}

func (r *Reply) entry(entry core.Entry, withKept bool) {
	switch entry.State {
	case core.Hit:
		r.Array(2)
		r.Text("HIT")
		r.Bulk(entry.Value)
		return
	case core.Stale:
		r.Array(3)
		r.Text("STALE")
		r.Bulk(entry.Value)
		r.fillToken(entry.Token)
		return
	}
	if withKept {
		r.Array(3)
	} else {
		r.Array(2)
	}
	switch entry.State {
	case core.Fill:
		r.Text("FILL")
	case core.Busy:
		r.Text("BUSY")
	default:
		r.Text("MISS")
	}
	r.fillToken(entry.Token)
	if withKept {
		r.BulkOrNull(entry.Value, entry.Kept)
	}
}

func (r *Reply) fillToken(token core.Token) {
	var digits [20]byte
	r.BulkOrNull(strconv.AppendInt(digits[:0], int64(token), 10), token != 0)
}

func fillSetCmd(c *Call) error {
	p := c.Parse(2)
	item := core.Item{Value: p.Bytes(), TTL: p.Millis("ttl_ms")}
	token := core.Token(p.Between("token", 1, math.MaxInt64))
	if err := p.itemOptions(&item); err != nil {
		return err
	}
	return c.Owned(ops.Fill(c.Tx, c.Args[1], token, item))
}

func fillPutCmd(c *Call) error {
	p := c.Parse(2)
	item := core.Item{Value: p.Bytes(), TTL: p.Millis("ttl_ms")}
	if err := p.itemOptions(&item); err != nil {
		return err
	}
	c.OK()
	return ops.PutItem(c.Tx, c.Args[1], item)
}

// itemOptions takes the rest of the arguments and ends the parse.
func (p *Parser) itemOptions(item *core.Item) error {
	for p.More() {
		switch {
		case p.Option("SWR"):
			item.Stale = p.Millis("SWR")
		case p.Option("KEEP"):
			item.Keep = p.Millis("KEEP")
		case p.Word("TAG"):
			item.Tags = append(item.Tags, View(p.Bytes()))
		default:
			p.Fail(ErrSyntax)
		}
	}
	return p.End()
}

func invalidatedKeys(keys, args [][]byte) [][]byte {
	for i := 1; i+1 < len(args); i += 2 {
		if IsWord(args[i], "KEY") {
			keys = append(keys, args[i+1])
		}
	}
	return keys
}

func invalidateCmd(c *Call) error {
	var keys, tags [][]byte
	p := c.Parse(1)
	for p.More() {
		switch {
		case p.Word("KEY"):
			keys = append(keys, p.Bytes())
		case p.Word("TAG"):
			tags = append(tags, p.Bytes())
		default:
			p.Fail(ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	c.OK()
	return ops.Invalidate(c.Tx, keys, tags)
}

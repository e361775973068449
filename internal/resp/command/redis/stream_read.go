package redis

import (
	"math"
	"time"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/collection"
	"github.com/penstock-gateway/penstock/internal/store/collection/streams"
)

// deliveryBytes ends a group's batch well before its reply would be too long to
// send, which would leave the entries pending and the consumer without them.
const deliveryBytes = command.MaxReplySize / 8

func xreadCommands() []command.Command {
	keys := command.KeySpec{Find: streamKeys}
	return []command.Command{
		{Name: "XREAD", Arity: -4, Flags: reads | command.Blocking, Keys: keys, Run: xread,
			Syntax:  "[COUNT n] [BLOCK ms] STREAMS key... id...",
			Summary: "Gets the entries after an ID in each stream, perhaps waiting for some. `$` stands for the last ID."},
		{Name: "XREADGROUP", Arity: -7, Flags: blocks, Keys: keys, Run: xreadgroup,
			Syntax:  "GROUP group consumer [COUNT n] [BLOCK ms] [NOACK] STREAMS key... id...",
			Summary: "With `>` as the ID, gets entries that are due and new to the group; otherwise the consumer's own pending ones."},
	}
}

// streamKeys steps over the values of options, since a group may be called STREAMS.
func streamKeys(keys, args [][]byte) [][]byte {
	for i := 1; i < len(args); i++ {
		switch {
		case command.IsWord(args[i], "GROUP"):
			i += 2
		case command.IsWord(args[i], "COUNT"), command.IsWord(args[i], "BLOCK"):
			i++
		case command.IsWord(args[i], "STREAMS"):
			rest := args[i+1:]
			return append(keys, rest[:len(rest)/2]...)
		}
	}
	return keys
}

// A streamRead holds the arguments of XREAD and XREADGROUP.
type streamRead struct {
	streams.Reading
	group     []byte
	waits     bool
	timeout   time.Duration
	keys, ids [][]byte
}

func parseStreamRead(c *command.Call, grouped bool) (streamRead, error) {
	var r streamRead
	named := false
	p := c.Parse(1)
	for !p.Valued("STREAMS", 1) && p.Err() == nil {
		switch {
		case p.Valued("COUNT", 1):
			r.Count = int(min(max(p.Int(), 0), command.MaxReplySize))
		case p.Valued("BLOCK", 1):
			r.waits, r.timeout = true, blockTime(&p)
		case p.Valued("GROUP", 2):
			onlyIf(&p, grouped, "GROUP")
			named, r.group, r.Consumer = true, p.Bytes(), string(p.Bytes())
		case p.Word("NOACK"):
			onlyIf(&p, grouped, "NOACK")
			r.NoAck = true
		default:
			p.Fail(command.ErrSyntax)
		}
	}
	if p.Left()%2 != 0 {
		newest := "$"
		if grouped {
			newest = ">"
		}
		p.Fail(command.Errorf("ERR Unbalanced '%s' list of streams: for each stream key an ID or '%s' must be specified.", c.Command.WireName(), newest))
	}
	if grouped && !named {
		p.Fail(command.Error("ERR Missing GROUP option for XREADGROUP"))
	}
	r.keys, r.ids = p.Keys(p.Left()/2, command.ErrSyntax), p.Rest()
	return r, p.End()
}

func onlyIf(p *command.Parser, grouped bool, option string) {
	if !grouped {
		p.Fail(command.Errorf("ERR The %s option is only supported by XREADGROUP. You called XREAD instead.", option))
	}
}

func blockTime(p *command.Parser) time.Duration {
	ms := p.IntOr(math.MinInt64, math.MaxInt64, "ERR timeout is not an integer or out of range")
	if ms < 0 {
		p.Fail(command.Error("ERR timeout is negative"))
	}
	if ms > math.MaxInt64-p.Call.Tx.Now() {
		p.Fail(command.Error("ERR timeout is out of range"))
	}
	return time.Duration(min(ms, command.MaxMillis)) * time.Millisecond
}

// streamName starts one stream's part of the reply.
func streamName(c *command.Call, key []byte) {
	if !c.RESP3() {
		c.Array(2)
	}
	c.Bulk(key)
}

// finish ends a reply of n streams. With none, it waits until wake at the latest.
func (r *streamRead) finish(c *command.Call, mark, n int, wake int64) error {
	switch {
	case n > 0 && c.RESP3():
		c.MapAt(mark, n)
	case n > 0:
		c.ArrayAt(mark, n)
	case !r.waits || !await(c, r.timeout, wake, r.keys...):
		c.NullArray()
	}
	return nil
}

func xread(c *command.Call) error {
	r, err := parseStreamRead(c, false)
	if err != nil {
		return err
	}
	// "$" means the last ID when the call began, not when it is woken.
	after, ok := c.State.([]collection.ID)
	if !ok {
		if after, err = r.positions(c); err != nil {
			return err
		}
		c.State = after
	}
	mark, n := c.Mark(), 0
	for i, key := range r.keys {
		s, err := awaited[*collection.Stream](c, key)
		if err != nil {
			return err
		}
		if newest, _ := s.Last(); after[i].Less(newest.ID) {
			first, _ := after[i].Next()
			streamName(c, key)
			answerEntries(c, s.Range(first, newest.ID, false), int64(r.Count))
			n++
		}
	}
	return r.finish(c, mark, n, never)
}

func (r *streamRead) positions(c *command.Call) ([]collection.ID, error) {
	after := make([]collection.ID, len(r.keys))
	for i, key := range r.keys {
		s, err := load[*collection.Stream](c, key)
		if err != nil {
			return nil, err
		}
		var ok bool
		switch after[i], ok = parseID(r.ids[i], 0); {
		case string(r.ids[i]) == "$":
			after[i] = s.History().Last
		case string(r.ids[i]) == ">":
			return nil, command.Error("ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.")
		case !ok:
			return nil, errStreamID
		}
	}
	return after, nil
}

// A groupRead is one stream of an XREADGROUP.
type groupRead struct {
	streams.Group
	again bool // the consumer's pending entries, not new ones
	after collection.ID
}

func (r *streamRead) groups(c *command.Call) ([]groupRead, error) {
	groups := make([]groupRead, len(r.keys))
	for i, key := range r.keys {
		g, err := streams.OpenGroup(c.Embedded(), key, string(r.group))
		if missingGroup(err) {
			return nil, command.Errorf("NOGROUP No such key '%s' or consumer group '%s' in XREADGROUP with GROUP option", key, r.group)
		}
		switch after, ok := parseID(r.ids[i], 0); {
		case err != nil:
			return nil, err
		case string(r.ids[i]) == "$":
			return nil, command.Error("ERR The $ ID is meaningless in the context of XREADGROUP: you want to read the history of this " +
				"consumer by specifying a proper ID, or use the > ID to get new messages. The $ ID would just return an empty result set.")
		case !ok && string(r.ids[i]) != ">":
			return nil, errStreamID
		default:
			groups[i] = groupRead{g, ok, after}
		}
	}
	return groups, nil
}

func (g *groupRead) read(r streams.Reading) ([]streams.Delivery, error) {
	if g.again {
		return g.Reread(r, g.after)
	}
	return g.Read(r)
}

func xreadgroup(c *command.Call) error {
	r, err := parseStreamRead(c, true)
	if err != nil {
		return err
	}
	groups, err := r.groups(c)
	if err != nil {
		return err
	}
	r.Bytes = max(deliveryBytes/len(groups), 1)
	mark, n, wake := c.Mark(), 0, int64(never)
	for i, g := range groups {
		batch, err := g.read(r.Reading)
		if err != nil {
			return err
		}
		if len(batch) > 0 || g.again {
			streamName(c, r.keys[i])
			answerDeliveries(c, batch)
			n++
		}
		wake = min(wake, g.Wake())
	}
	return r.finish(c, mark, n, wake)
}

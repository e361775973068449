package command

import (
	"iter"

	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// fullInfoCount is how many entries of each list XINFO STREAM FULL shows unless told.
const fullInfoCount = 10

func xinfoCommands() []Command {
	return []Command{
		{Name: "XINFO STREAM", Arity: -3, Flags: reads, Keys: secondArg, Run: xinfoStream,
			Syntax: "key [FULL [COUNT n]]", Summary: "Describes a stream."},
		{Name: "XINFO GROUPS", Arity: 3, Flags: Opaque | reads, Keys: secondArg, Run: xinfoGroups,
			Syntax: "key", Summary: "Describes the groups of a stream."},
		{Name: "XINFO CONSUMERS", Arity: 4, Flags: Opaque | reads, Keys: secondArg, Run: xinfoConsumers,
			Syntax: "key group", Summary: "Describes the consumers of a group."},
	}
}

func (c *Call) describedStream() (*collection.Stream, error) {
	s, err := load[*collection.Stream](c, c.Args[2])
	if s == nil && err == nil {
		err = errNoSuchKey
	}
	return s, err
}

// label writes a key of a map, and returns c to write the value with.
func (c *Call) label(name string) *Call {
	c.Text(name)
	return c
}

// wallTime writes a time of the back end as the wall clock has it, and zero as -1.
func (c *Call) wallTime(at int64) {
	if at == 0 {
		c.Int(-1)
	} else {
		c.Int(at + c.Tx.Wall() - c.Tx.Now())
	}
}

func xinfoStream(c *Call) error {
	s, err := c.describedStream()
	if err != nil {
		return err
	}
	p := c.Parse(3)
	full, count := p.Word("FULL"), int64(fullInfoCount)
	if full && p.Left() == 2 && p.Word("COUNT") {
		if count = p.Int(); count < 0 {
			count = fullInfoCount
		}
	}
	if p.More() {
		p.Fail(c.badSubcommand())
	}
	if err := p.End(); err != nil {
		return err
	}
	if !full {
		c.streamHeading(s, 3)
		c.label("groups").Count(s.GroupCount())
		c.label("first-entry").entryOrNull(s.First())
		c.label("last-entry").entryOrNull(s.Last())
		return nil
	}
	c.streamHeading(s, 2)
	c.label("entries").entries(s.Range(collection.ID{}, collection.MaxID(), false), count)
	c.label("groups").Array(s.GroupCount())
	for g := range s.Groups() {
		c.fullGroup(g, count)
	}
	return nil
}

// streamHeading starts the map of XINFO STREAM, which has more pairs to come.
func (c *Call) streamHeading(s *collection.Stream, more int) {
	first, _ := s.First()
	c.Map(7 + more)
	c.label("length").Count(s.Len())
	// There is no radix tree, but clients count on the fields.
	c.label("radix-tree-keys").Int(0)
	c.label("radix-tree-nodes").Int(0)
	c.label("last-generated-id").id(s.History().Last)
	c.label("max-deleted-entry-id").id(s.History().MaxDeleted)
	c.label("entries-added").Int(s.History().Added)
	c.label("recorded-first-entry-id").id(first.ID)
}

func (c *Call) entryOrNull(entry collection.Entry, ok bool) {
	if ok {
		c.streamEntry(entry)
	} else {
		c.Null()
	}
}

// groupProgress writes three pairs of a group's map.
func (c *Call) groupProgress(g *collection.Group) {
	c.label("last-delivered-id").id(g.Delivered)
	if c.label("entries-read"); g.Reads == collection.UnknownReads {
		c.Null()
	} else {
		c.Int(g.Reads)
	}
	c.label("lag").Count(g.Lag())
}

func (c *Call) fullGroup(g *collection.Group, count int64) {
	c.Map(7)
	c.label("name").Text(g.Name)
	c.groupProgress(g)
	c.label("pel-count").Count(g.PendingCount())
	c.label("pending").fullPending(g.PendingFrom(collection.ID{}), count, true)
	c.label("consumers").Array(g.ConsumerCount())
	for consumer := range g.Consumers() {
		c.Map(5)
		c.label("name").Text(consumer.Name)
		c.label("seen-time").wallTime(consumer.Seen)
		c.label("active-time").wallTime(consumer.Active)
		c.label("pel-count").Count(consumer.PendingCount())
		c.label("pending").fullPending(consumer.PendingFrom(collection.ID{}), count, false)
	}
}

func (c *Call) fullPending(pending iter.Seq[*collection.Pending], count int64, withOwner bool) {
	mark, n := c.Mark(), 0
	for p := range pending {
		if withOwner {
			c.Array(4)
			c.id(p.ID)
			c.Text(p.Owner.Name)
		} else {
			c.Array(3)
			c.id(p.ID)
		}
		c.wallTime(p.DeliveredAt)
		c.Int(p.Deliveries)
		if n++; int64(n) == count {
			break
		}
	}
	c.ArrayAt(mark, n)
}

func xinfoGroups(c *Call) error {
	s, err := c.describedStream()
	if err != nil {
		return err
	}
	c.Array(s.GroupCount())
	for g := range s.Groups() {
		c.Map(6)
		c.label("name").Text(g.Name)
		c.label("consumers").Count(g.ConsumerCount())
		c.label("pending").Count(g.PendingCount())
		c.groupProgress(g)
	}
	return nil
}

func xinfoConsumers(c *Call) error {
	g, err := c.subcommandGroup(errNoSuchKey)
	if err != nil {
		return err
	}
	c.Array(g.ConsumerCount())
	for consumer := range g.Consumers() {
		inactive := int64(-1)
		if consumer.Active != 0 {
			inactive = max(c.Tx.Now()-consumer.Active, 0)
		}
		c.Map(4)
		c.label("name").Text(consumer.Name)
		c.label("pending").Count(consumer.PendingCount())
		c.label("idle").Int(max(c.Tx.Now()-consumer.Seen, 0))
		c.label("inactive").Int(inactive)
	}
	return nil
}

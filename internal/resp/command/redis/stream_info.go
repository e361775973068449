package redis

import (
	"iter"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// fullInfoCount is how many entries of each list XINFO STREAM FULL shows unless told.
const fullInfoCount = 10

func xinfoCommands() []command.Command {
	return []command.Command{
		{Name: "XINFO STREAM", Arity: -3, Flags: reads, Keys: secondArg, Run: xinfoStream,
			Syntax: "key [FULL [COUNT n]]", Summary: "Describes a stream."},
		{Name: "XINFO GROUPS", Arity: 3, Flags: command.Opaque | reads, Keys: secondArg, Run: xinfoGroups,
			Syntax: "key", Summary: "Describes the groups of a stream."},
		{Name: "XINFO CONSUMERS", Arity: 4, Flags: command.Opaque | reads, Keys: secondArg, Run: xinfoConsumers,
			Syntax: "key group", Summary: "Describes the consumers of a group."},
	}
}

func describedStream(c *command.Call) (*collection.Stream, error) {
	s, err := load[*collection.Stream](c, c.Args[2])
	if s == nil && err == nil {
		err = errNoSuchKey
	}
	return s, err
}

// answerLabel writes a key of a map, and returns c to write the value with.
func answerLabel(c *command.Call, name string) *command.Call {
	c.Text(name)
	return c
}

// wallTime writes a time of the back end as the wall clock has it, and zero as -1.
func wallTime(c *command.Call, at int64) {
	if at == 0 {
		c.Int(-1)
	} else {
		c.Int(at + c.Tx.Wall() - c.Tx.Now())
	}
}

func xinfoStream(c *command.Call) error {
	s, err := describedStream(c)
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
		p.Fail(badSubcommand(c))
	}
	if err := p.End(); err != nil {
		return err
	}
	if !full {
		streamHeading(c, s, 3)
		answerLabel(c, "groups").Count(s.GroupCount())
		entryOrNull(answerLabel(c, "first-entry"), s.First)
		entryOrNull(answerLabel(c, "last-entry"), s.Last)
		return nil
	}
	streamHeading(c, s, 2)
	answerEntries(answerLabel(c, "entries"), s.Range(collection.ID{}, collection.MaxID(), false), count)
	answerLabel(c, "groups").Array(s.GroupCount())
	for g := range s.Groups() {
		fullGroup(c, g, count)
	}
	return nil
}

// streamHeading starts the map of XINFO STREAM, which has more pairs to come.
func streamHeading(c *command.Call, s *collection.Stream, more int) {
	first, _ := s.First()
	c.Map(7 + more)
	answerLabel(c, "length").Count(s.Len())
	// There is no radix tree, but clients count on the fields.
	answerLabel(c, "radix-tree-keys").Int(0)
	answerLabel(c, "radix-tree-nodes").Int(0)
	answerID(answerLabel(c, "last-generated-id"), s.History().Last)
	answerID(answerLabel(c, "max-deleted-entry-id"), s.History().MaxDeleted)
	answerLabel(c, "entries-added").Int(s.History().Added)
	answerID(answerLabel(c, "recorded-first-entry-id"), first.ID)
}

func entryOrNull(c *command.Call, find func() (collection.Entry, bool)) {
	if entry, ok := find(); ok {
		streamEntry(c, entry)
	} else {
		c.Null()
	}
}

// groupProgress writes three pairs of a group's map.
func groupProgress(c *command.Call, g *collection.Group) {
	answerID(answerLabel(c, "last-delivered-id"), g.Delivered)
	if answerLabel(c, "entries-read"); g.Reads == collection.UnknownReads {
		c.Null()
	} else {
		c.Int(g.Reads)
	}
	answerLabel(c, "lag").Count(g.Lag())
}

func fullGroup(c *command.Call, g *collection.Group, count int64) {
	c.Map(7)
	answerLabel(c, "name").Text(g.Name)
	groupProgress(c, g)
	answerLabel(c, "pel-count").Count(g.PendingCount())
	fullPending(answerLabel(c, "pending"), g.PendingFrom(collection.ID{}), count, true)
	answerLabel(c, "consumers").Array(g.ConsumerCount())
	for consumer := range g.Consumers() {
		c.Map(5)
		answerLabel(c, "name").Text(consumer.Name)
		wallTime(answerLabel(c, "seen-time"), consumer.Seen)
		wallTime(answerLabel(c, "active-time"), consumer.Active)
		answerLabel(c, "pel-count").Count(consumer.PendingCount())
		fullPending(answerLabel(c, "pending"), consumer.PendingFrom(collection.ID{}), count, false)
	}
}

func fullPending(c *command.Call, pending iter.Seq[*collection.Pending], count int64, withOwner bool) {
	mark, n := c.Mark(), 0
	for p := range pending {
		if withOwner {
			c.Array(4)
			answerID(c, p.ID)
			c.Text(p.Owner.Name)
		} else {
			c.Array(3)
			answerID(c, p.ID)
		}
		wallTime(c, p.DeliveredAt)
		c.Int(p.Deliveries)
		if n++; int64(n) == count {
			break
		}
	}
	c.ArrayAt(mark, n)
}

func xinfoGroups(c *command.Call) error {
	s, err := describedStream(c)
	if err != nil {
		return err
	}
	c.Array(s.GroupCount())
	for g := range s.Groups() {
		c.Map(6)
		answerLabel(c, "name").Text(g.Name)
		answerLabel(c, "consumers").Count(g.ConsumerCount())
		answerLabel(c, "pending").Count(g.PendingCount())
		groupProgress(c, g)
	}
	return nil
}

func xinfoConsumers(c *command.Call) error {
	g, err := subcommandGroup(c, errNoSuchKey)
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
		answerLabel(c, "name").Text(consumer.Name)
		answerLabel(c, "pending").Count(consumer.PendingCount())
		answerLabel(c, "idle").Int(max(c.Tx.Now()-consumer.Seen, 0))
		answerLabel(c, "inactive").Int(inactive)
	}
	return nil
}

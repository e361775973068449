package redis

import (
	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

// maxDueCount is the greatest COUNT of ZPOPBYSCORE and ZMOVEDUE.
const maxDueCount = 10_000

func zpopCommands() []command.Command {
	const multi = "numkeys key... MIN|MAX [COUNT n]"
	return []command.Command{
		{Name: "ZPOPMIN", Arity: -2, Flags: writes, Keys: command.OneKey, Run: zpop(true),
			Syntax: "key [count]", Summary: "Takes the members with the lowest scores."},
		{Name: "ZPOPMAX", Arity: -2, Flags: writes, Keys: command.OneKey, Run: zpop(false),
			Syntax: "key [count]", Summary: "Takes the members with the highest scores."},
		{Name: "BZPOPMIN", Arity: -3, Flags: blocks, Keys: keysThenTimeout, Run: zpopWaiting(true),
			Syntax: "key... seconds", Summary: "Takes the lowest member of the first set that has one, waiting if none has."},
		{Name: "BZPOPMAX", Arity: -3, Flags: blocks, Keys: keysThenTimeout, Run: zpopWaiting(false),
			Syntax: "key... seconds", Summary: "Takes the highest member of the first set that has one, waiting if none has."},
		{Name: "ZMPOP", Arity: -4, Flags: writes, Keys: command.KeySpec{Find: countedKeys(1)}, Run: zmpop,
			Syntax: multi, Summary: "Takes members from the first set that has any."},
		{Name: "BZMPOP", Arity: -5, Flags: blocks, Keys: command.KeySpec{Find: countedKeys(2)}, Run: zmpop,
			Syntax: "seconds " + multi, Summary: "`ZMPOP` that waits."},
		{Name: "ZPOPBYSCORE", Arity: -3, Flags: writes, Keys: command.OneKey, Run: zpopbyscore,
			Syntax: "key max [MIN min] [COUNT n] [WITHSCORES]", Summary: "Takes the lowest members with scores up to max: one, or up to 10,000."},
		{Name: "ZMOVEDUE", Arity: -4, Flags: writes, Keys: twoKeys, Run: zmovedue,
			Syntax: "key list max [COUNT n]", Summary: "Moves what `ZPOPBYSCORE` would take to the tail of a list, and answers how many."},
	}
}

// extreme returns up to n of a set's lowest or highest members.
func extreme(z *collection.SortedSet, low bool, n int) rankRange {
	return rankRange{z, 0, z.Len()}.limit(0, int64(n), !low)
}

// takeRange removes members that have just been written to the reply.
func takeRange(c *command.Call, key []byte, s rankRange) error {
	if s.len() == 0 {
		return nil
	}
	return takeAnswered(c, key, s.set, collection.DeleteRanks(newEffect(c), s.from, s.to))
}

func zpop(low bool) func(*command.Call) error {
	return func(c *command.Call) error {
		p := c.Parse(2)
		count, counted := 1, p.Left() == 1
		if counted {
			count = p.Size(0, errNegative)
		}
		z, err := loadAfter[*collection.SortedSet](c, &p)
		if err != nil {
			return err
		}
		s := extreme(z, low, count)
		if counted || z == nil {
			answerScoredList(c, s.len(), z.Ranks(s.from, s.to, !low), true)
		} else {
			c.Array(2)
			answerScored(c, z.Ranked(s.from), true)
		}
		return takeRange(c, c.Args[1], s)
	}
}

func zpopWaiting(low bool) func(*command.Call) error {
	return func(c *command.Call) error {
		pop, err := waitingPop(c)
		if err != nil {
			return err
		}
		return popFirst(c, pop, func(key []byte, z *collection.SortedSet) error {
			s := extreme(z, low, 1)
			c.Array(3)
			c.Bulk(key)
			answerScored(c, z.Ranked(s.from), true)
			return takeRange(c, key, s)
		})
	}
}

func zmpop(c *command.Call) error {
	pop, err := multiPop(c, "MIN", "MAX")
	if err != nil {
		return err
	}
	return popFirst(c, pop, func(key []byte, z *collection.SortedSet) error {
		s := extreme(z, pop.low, pop.count)
		c.Array(2)
		c.Bulk(key)
		c.Array(s.len())
		for member := range z.Ranks(s.from, s.to, !pop.low) {
			c.Array(2)
			answerScored(c, member, true)
		}
		return takeRange(c, key, s)
	})
}

func zpopbyscore(c *command.Call) error {
	p := c.Parse(2)
	low, high, count, withScores := []byte("-inf"), p.Bytes(), int64(1), false
	for p.More() {
		switch {
		case p.Option("MIN"):
			low = p.Bytes()
		case p.Option("COUNT"):
			count = p.Between("COUNT", 1, maxDueCount)
		case p.Option("WITHSCORES"):
			withScores = true
		default:
			p.Fail(command.ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	s, err := between(c, c.Args[1], byScore, low, high)
	if err != nil {
		return err
	}
	s = s.limit(0, count, false)
	answerScoredList(c, s.len(), s.set.Ranks(s.from, s.to, false), withScores)
	return takeRange(c, c.Args[1], s)
}

func zmovedue(c *command.Call) error {
	p := c.Parse(3)
	high, count := p.Bytes(), int64(1)
	if p.Word("COUNT") {
		count = p.Between("COUNT", 1, maxDueCount)
	}
	if err := p.End(); err != nil {
		return err
	}
	s, err := between(c, c.Args[1], byScore, []byte("-inf"), high)
	if err != nil {
		return err
	}
	s = s.limit(0, count, false)
	if _, err := load[*collection.List](c, c.Args[2]); err != nil || s.len() == 0 {
		return c.Counted(0, err)
	}
	if err := admitMove(c, backend.List); err != nil {
		return err
	}
	effect := newEffect(c)
	for due := range s.set.Ranks(s.from, s.to, false) {
		effect = collection.Push(effect, collection.Back, due.Member)
	}
	c.Embedded().Patch(c.Args[2], backend.List, effect)
	c.Embedded().Patch(c.Args[1], backend.SortedSet, collection.DeleteRanks(newEffect(c), s.from, s.to))
	return c.Counted(s.len(), nil)
}

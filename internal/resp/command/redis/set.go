package redis

import (
	"bytes"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

func setCommands() []command.Command {
	const members, keys, stored = "key member...", "key...", "destination key..."
	return []command.Command{
		{Name: "SADD", Arity: -3, Flags: writes, Keys: command.OneKey, Run: on(sadd),
			Syntax: members, Summary: "Adds members and answers how many are new."},
		{Name: "SREM", Arity: -3, Flags: writes, Keys: command.OneKey, Run: on(srem),
			Syntax: members, Summary: "Removes members."},
		{Name: "SPOP", Arity: -2, Flags: writes, Keys: command.OneKey, Run: spop,
			Syntax: "key [count]", Summary: "Takes members at random."},
		{Name: "SMOVE", Arity: 4, Flags: writes, Keys: twoKeys, Run: on(smove),
			Syntax: "source destination member", Summary: "Moves a member to another set."},
		{Name: "SCARD", Arity: 2, Flags: reads, Keys: command.OneKey, Run: on(length[*collection.Set]),
			Syntax: "key", Summary: "Counts the members."},
		{Name: "SISMEMBER", Arity: 3, Flags: reads, Keys: command.OneKey, Run: on(sismember),
			Syntax: "key member", Summary: "Tells whether a member is there."},
		{Name: "SMISMEMBER", Arity: -3, Flags: reads, Keys: command.OneKey, Run: on(smismember),
			Syntax: members, Summary: "Tells for each member whether it is there."},
		{Name: "SMEMBERS", Arity: 2, Flags: reads, Keys: command.OneKey, Run: on(smembers),
			Syntax: "key", Summary: "Lists the members."},
		{Name: "SRANDMEMBER", Arity: -2, Flags: reads, Keys: command.OneKey, Run: srandmember,
			Syntax: "key [count]", Summary: "Gets members at random. A negative count allows repeats."},
		{Name: "SSCAN", Arity: -3, Flags: reads, Keys: command.OneKey, Run: sscan,
			Syntax: "key cursor [MATCH pattern] [COUNT n]", Summary: "Pages through the members."},
		{Name: "SUNION", Arity: -2, Flags: reads, Keys: command.EveryArg, Run: combineSets(collection.Union),
			Syntax: keys, Summary: "Lists the members of any of the sets."},
		{Name: "SINTER", Arity: -2, Flags: reads, Keys: command.EveryArg, Run: combineSets(collection.Intersection),
			Syntax: keys, Summary: "Lists the members of all of the sets."},
		{Name: "SDIFF", Arity: -2, Flags: reads, Keys: command.EveryArg, Run: combineSets(collection.Difference),
			Syntax: keys, Summary: "Lists the members of the first set that are in none of the others."},
		{Name: "SUNIONSTORE", Arity: -3, Flags: writes, Keys: command.EveryArg, Run: storeSets(collection.Union),
			Syntax: stored, Summary: "Stores the result of `SUNION`."},
		{Name: "SINTERSTORE", Arity: -3, Flags: writes, Keys: command.EveryArg, Run: storeSets(collection.Intersection),
			Syntax: stored, Summary: "Stores the result of `SINTER`."},
		{Name: "SDIFFSTORE", Arity: -3, Flags: writes, Keys: command.EveryArg, Run: storeSets(collection.Difference),
			Syntax: stored, Summary: "Stores the result of `SDIFF`."},
		{Name: "SINTERCARD", Arity: -3, Flags: reads, Keys: command.KeySpec{Find: countedKeys(1)}, Run: sintercard,
			Syntax: "numkeys key... [LIMIT n]", Summary: "Counts the members of all of the sets."},
	}
}

func sadd(c *command.Call, s *collection.Set) error {
	effect := newEffect(c)
	for _, member := range c.Args[2:] {
		if !s.Has(member) {
			effect = collection.AddMember(effect, member)
		}
	}
	return c.Counted(grow(c, s, effect, 0))
}

func srem(c *command.Call, s *collection.Set) error {
	effect := newEffect(c)
	for _, member := range c.Args[2:] {
		if s.Has(member) {
			effect = collection.RemoveMember(effect, member)
		}
	}
	return c.Counted(shrink(c, c.Args[1], s, effect))
}

func spop(c *command.Call) error {
	p := c.Parse(2)
	count, counted := 1, p.Left() == 1
	if counted {
		count = p.Size(0, errNegative)
	}
	s, err := loadAfter[*collection.Set](c, &p)
	count = min(count, s.Len())
	switch {
	case err != nil:
		return err
	case counted:
		c.Set(count)
	case s == nil:
		c.Null()
	}
	effect := newEffect(c)
	for _, i := range sample(s.Len(), count) {
		c.Text(s.At(i))
		effect = collection.RemoveMember(effect, s.At(i))
	}
	return takeAnswered(c, c.Args[1], s, effect)
}

func smove(c *command.Call, source *collection.Set) error {
	if source == nil {
		return c.Counted(0, nil)
	}
	target, err := load[*collection.Set](c, c.Args[2])
	if err != nil {
		return err
	}
	member := c.Args[3]
	c.Bool(source.Has(member))
	if !source.Has(member) || bytes.Equal(c.Args[1], c.Args[2]) {
		return nil
	}
	if err := admitMove(c, backend.Set); err != nil {
		return err
	}
	c.Embedded().Patch(c.Args[1], backend.Set, collection.RemoveMember(newEffect(c), member))
	if !target.Has(member) {
		c.Embedded().Patch(c.Args[2], backend.Set, collection.AddMember(newEffect(c), member))
	}
	return nil
}

func sismember(c *command.Call, s *collection.Set) error {
	c.Bool(s.Has(c.Args[2]))
	return nil
}

func smismember(c *command.Call, s *collection.Set) error {
	c.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		c.Bool(s.Has(member))
	}
	return nil
}

func smembers(c *command.Call, s *collection.Set) error {
	c.Set(s.Len())
	for i := range s.Len() {
		c.Text(s.At(i))
	}
	return nil
}

func srandmember(c *command.Call) error {
	p := c.Parse(2)
	d := parseDraw(&p, "")
	s, err := loadAfter[*collection.Set](c, &p)
	if err != nil {
		return err
	}
	return d.answer(c, s.Len(), func(i int) { c.Text(s.At(i)) })
}

func sscan(c *command.Call) error { return page(c, (*collection.Set).At, nil) }

func loadSets(c *command.Call, keys [][]byte) ([]collection.Operand, error) {
	operands := make([]collection.Operand, len(keys))
	for i, key := range keys {
		s, err := load[*collection.Set](c, key)
		if err != nil {
			return nil, err
		}
		operands[i].Members = s
	}
	return operands, nil
}

func combineSets(combine collection.Combination) func(*command.Call) error {
	return func(c *command.Call) error {
		operands, err := loadSets(c, c.Args[1:])
		if err != nil {
			return err
		}
		mark, n := c.Mark(), 0
		for s := range combine(operands, collection.Sum) {
			c.Text(s.Member)
			n++
		}
		c.SetAt(mark, n)
		return nil
	}
}

func storeSets(combine collection.Combination) func(*command.Call) error {
	return func(c *command.Call) error {
		operands, err := loadSets(c, c.Args[2:])
		if err != nil {
			return err
		}
		effect, n := newEffect(c), 0
		for s := range combine(operands, collection.Sum) {
			effect = collection.AddMember(effect, s.Member)
			n++
		}
		return storeNew(c, backend.Set, effect, n)
	}
}

func sintercard(c *command.Call) error {
	p := c.Parse(1)
	keys := p.Keys(p.Size(1, errNumKeys), "ERR Number of keys can't be greater than number of args")
	limit := cardinalityLimit(&p)
	if err := p.End(); err != nil {
		return err
	}
	operands, err := loadSets(c, keys)
	if err != nil {
		return err
	}
	return countCommon(c, operands, limit)
}

func cardinalityLimit(p *command.Parser) (limit int) {
	for p.Valued("LIMIT", 1) {
		limit = p.Size(0, "ERR LIMIT can't be negative")
	}
	return limit
}

// countCommon answers the size of an intersection, up to limit if that is not zero.
func countCommon(c *command.Call, operands []collection.Operand, limit int) error {
	n := 0
	for range collection.Intersection(operands, collection.Sum) {
		if n++; n == limit {
			break
		}
	}
	return c.Counted(n, nil)
}

package redis

import (
	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

func listCommands() []command.Command {
	const front, back = collection.Front, collection.Back
	const items, multi = "key item...", "numkeys key... LEFT|RIGHT [COUNT n]"
	return []command.Command{
		{Name: "LPUSH", Arity: -3, Flags: writes, Keys: command.OneKey, Run: on(push(front, true)),
			Syntax: items, Summary: "Adds items at the head and answers the length."},
		{Name: "RPUSH", Arity: -3, Flags: writes, Keys: command.OneKey, Run: on(push(back, true)),
			Syntax: items, Summary: "Adds items at the tail and answers the length."},
		{Name: "LPUSHX", Arity: -3, Flags: writes, Keys: command.OneKey, Run: on(push(front, false)),
			Syntax: items, Summary: "`LPUSH`, if the list exists."},
		{Name: "RPUSHX", Arity: -3, Flags: writes, Keys: command.OneKey, Run: on(push(back, false)),
			Syntax: items, Summary: "`RPUSH`, if the list exists."},
		{Name: "LPOP", Arity: -2, Flags: writes, Keys: command.OneKey, Run: listPop(front),
			Syntax: "key [count]", Summary: "Takes items from the head."},
		{Name: "RPOP", Arity: -2, Flags: writes, Keys: command.OneKey, Run: listPop(back),
			Syntax: "key [count]", Summary: "Takes items from the tail."},
		{Name: "BLPOP", Arity: -3, Flags: blocks, Keys: keysThenTimeout, Run: listPopWaiting(front),
			Syntax: "key... seconds", Summary: "Takes the head of the first list that has one, waiting if none has."},
		{Name: "BRPOP", Arity: -3, Flags: blocks, Keys: keysThenTimeout, Run: listPopWaiting(back),
			Syntax: "key... seconds", Summary: "Takes the tail of the first list that has one, waiting if none has."},
		{Name: "LMPOP", Arity: -4, Flags: writes, Keys: command.KeySpec{Find: countedKeys(1)}, Run: lmpop,
			Syntax: multi, Summary: "Takes items from the first list that has any."},
		{Name: "BLMPOP", Arity: -5, Flags: blocks, Keys: command.KeySpec{Find: countedKeys(2)}, Run: lmpop,
			Syntax: "seconds " + multi, Summary: "`LMPOP` that waits."},
		{Name: "LMOVE", Arity: 5, Flags: writes, Keys: twoKeys, Run: lmove,
			Syntax: "source destination LEFT | RIGHT LEFT | RIGHT", Summary: "Moves an item from an end of one list to an end of another."},
		{Name: "BLMOVE", Arity: 6, Flags: blocks, Keys: twoKeys, Run: lmove,
			Syntax: "source destination LEFT | RIGHT LEFT | RIGHT seconds", Summary: "`LMOVE` that waits."},
		{Name: "RPOPLPUSH", Arity: 3, Flags: writes, Keys: twoKeys, Run: rpoplpush,
			Syntax: "source destination", Summary: "Moves the tail of one list to the head of another."},
		{Name: "BRPOPLPUSH", Arity: 4, Flags: blocks, Keys: twoKeys, Run: rpoplpush,
			Syntax: "source destination seconds", Summary: "`RPOPLPUSH` that waits."},
		{Name: "LSET", Arity: 4, Flags: writes, Keys: command.OneKey, Run: on(lset),
			Syntax: "key index item", Summary: "Replaces an item."},
		{Name: "LINSERT", Arity: 5, Flags: writes, Keys: command.OneKey, Run: linsert,
			Syntax: "key BEFORE | AFTER pivot item", Summary: "Adds an item beside the first that equals pivot."},
		{Name: "LREM", Arity: 4, Flags: writes, Keys: command.OneKey, Run: lrem,
			Syntax: "key count item", Summary: "Removes copies of an item: from the tail if count is negative, and all if it is 0."},
		{Name: "LTRIM", Arity: 4, Flags: writes, Keys: command.OneKey, Run: ltrim,
			Syntax: "key start stop", Summary: "Keeps only a range of items."},
		{Name: "LLEN", Arity: 2, Flags: reads, Keys: command.OneKey, Run: on(length[*collection.List]),
			Syntax: "key", Summary: "Counts the items."},
		{Name: "LINDEX", Arity: 3, Flags: reads, Keys: command.OneKey, Run: on(lindex),
			Syntax: "key index", Summary: "Gets an item."},
		{Name: "LRANGE", Arity: 4, Flags: reads, Keys: command.OneKey, Run: lrange,
			Syntax: "key start stop", Summary: "Gets a range of items."},
		{Name: "LPOS", Arity: -3, Flags: reads, Keys: command.OneKey, Run: lpos,
			Syntax: "key item [RANK n] [COUNT n] [MAXLEN n]", Summary: "Finds the indexes of an item."},
	}
}

func push(end collection.End, create bool) func(*command.Call, *collection.List) error {
	return func(c *command.Call, l *collection.List) error {
		before := l.Len()
		if before == 0 && !create {
			c.Int(0)
			return nil
		}
		effect := newEffect(c)
		for _, item := range c.Args[2:] {
			effect = collection.Push(effect, end, item)
		}
		added, err := grow(c, l, effect, 0)
		return c.Counted(before+added, err)
	}
}

// listIndex reads the second argument as an index, a negative one counting from
// the end. It returns -1 for one outside the list.
func listIndex(c *command.Call, l *collection.List) (int, error) {
	i, ok := command.ParseInt(c.Args[2])
	if !ok {
		return 0, command.ErrNotInteger
	}
	if i < 0 {
		i += int64(l.Len())
	}
	if i < 0 || i >= int64(l.Len()) {
		return -1, nil
	}
	return int(i), nil
}

func lindex(c *command.Call, l *collection.List) error {
	i, err := listIndex(c, l)
	switch {
	case l == nil || i < 0:
		c.Null()
	case err != nil:
		return err
	default:
		c.Text(l.At(i))
	}
	return nil
}

func lset(c *command.Call, l *collection.List) error {
	i, err := listIndex(c, l)
	switch {
	case l == nil:
		return errNoSuchKey
	case err != nil:
		return err
	case i < 0:
		return command.Error("ERR index out of range")
	}
	_, err = grow(c, l, collection.ReplaceAt(newEffect(c), i, c.Args[3]), 0)
	c.OK()
	return err
}

func linsert(c *command.Call) error {
	p := c.Parse(2)
	after, pivot, item := p.Either("AFTER", "BEFORE"), p.Bytes(), p.Bytes()
	l, err := loadAfter[*collection.List](c, &p)
	if l == nil {
		return c.Counted(0, err)
	}
	for i := range l.Find(collection.Front, pivot, l.Len()) {
		if after {
			i++
		}
		_, err = grow(c, l, collection.InsertAt(newEffect(c), i, item), 0)
		return c.Counted(l.Len(), err)
	}
	c.Int(-1)
	return nil
}

func lrem(c *command.Call) error {
	p := c.Parse(2)
	count, item := p.Signed(), p.Bytes()
	l, err := loadAfter[*collection.List](c, &p)
	if err != nil {
		return err
	}
	end, found := collection.End(count >= 0), 0
	for range l.Find(end, item, l.Len()) {
		if found++; int64(found) == max(count, -count) {
			break
		}
	}
	if found == 0 {
		return c.Counted(0, nil)
	}
	return c.Counted(shrink(c, c.Args[1], l, collection.RemoveItem(newEffect(c), end, found, item)))
}

// listRange reads "key start stop".
func listRange(c *command.Call) (l *collection.List, from, to int, err error) {
	p := c.Parse(2)
	start, stop := p.Int(), p.Int()
	l, err = loadAfter[*collection.List](c, &p)
	from, to = clampRange(start, stop, l.Len())
	return l, from, to, err
}

func ltrim(c *command.Call) error {
	l, from, to, err := listRange(c)
	if err == nil && to-from < l.Len() {
		_, err = shrink(c, c.Args[1], l, collection.TrimList(newEffect(c), from, l.Len()-to))
	}
	c.OK()
	return err
}

func lrange(c *command.Call) error {
	l, from, to, err := listRange(c)
	if err != nil {
		return err
	}
	return answerTexts(c, from, to, l.At)
}

// A listSearch holds the options of LPOS.
type listSearch struct {
	rank  int64 // which match comes first; a negative one counts from the tail
	count int   // zero means all, and -1 that a single index is wanted
	reach int   // how many items to look at; zero means all
}

func parseListSearch(p *command.Parser) listSearch {
	s := listSearch{rank: 1, count: -1}
	for p.More() {
		switch {
		case p.Valued("RANK", 1):
			if s.rank = p.Signed(); s.rank == 0 {
				p.Fail(command.Error("ERR RANK can't be zero: use 1 to start from the first match, " +
					"2 from the second ... or use negative to start from the end of the list"))
			}
		case p.Valued("COUNT", 1):
			s.count = p.Size(0, "ERR COUNT can't be negative")
		case p.Valued("MAXLEN", 1):
			s.reach = p.Size(0, "ERR MAXLEN can't be negative")
		default:
			p.Fail(command.ErrSyntax)
		}
	}
	return s
}

func lpos(c *command.Call) error {
	p := c.Parse(3)
	s := parseListSearch(&p)
	l, err := loadAfter[*collection.List](c, &p)
	if err != nil {
		return err
	}
	if s.reach == 0 {
		s.reach = l.Len()
	}
	mark, found, skip := c.Mark(), 0, max(s.rank, -s.rank)-1
	for i := range l.Find(s.rank > 0, c.Args[2], s.reach) {
		if skip--; skip >= 0 {
			continue
		}
		c.Count(i)
		if found++; found == max(s.count, -s.count) {
			break
		}
	}
	if s.count >= 0 {
		c.ArrayAt(mark, found)
	} else if found == 0 {
		c.Null()
	}
	return nil
}

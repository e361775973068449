package redis

import (
	"bytes"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

func zrangeCommands() []command.Command {
	const options, limit = "start stop [BYSCORE|BYLEX] [REV] [LIMIT offset count]", " [LIMIT offset count]"
	return []command.Command{
		{Name: "ZRANGE", Arity: -4, Flags: reads, Keys: command.OneKey, Run: zrange(rangeQuery{open: true}),
			Syntax: "key " + options + " [WITHSCORES]", Summary: "Gets a range by rank, score or member."},
		{Name: "ZRANGESTORE", Arity: -5, Flags: writes, Keys: twoKeys, Run: zrangestore,
			Syntax: "destination source " + options, Summary: "Stores the result of `ZRANGE`."},
		{Name: "ZREVRANGE", Arity: -4, Flags: reads, Keys: command.OneKey, Run: zrange(rangeQuery{reverse: true}),
			Syntax: "key start stop [WITHSCORES]", Summary: "Gets a range by rank, highest first."},
		{Name: "ZRANGEBYSCORE", Arity: -4, Flags: reads, Keys: command.OneKey, Run: zrange(rangeQuery{by: byScore}),
			Syntax: "key min max [WITHSCORES]" + limit, Summary: "Gets a range by score."},
		{Name: "ZREVRANGEBYSCORE", Arity: -4, Flags: reads, Keys: command.OneKey, Run: zrange(rangeQuery{by: byScore, reverse: true}),
			Syntax: "key max min [WITHSCORES]" + limit, Summary: "Gets a range by score, highest first."},
		{Name: "ZRANGEBYLEX", Arity: -4, Flags: reads, Keys: command.OneKey, Run: zrange(rangeQuery{by: byMember}),
			Syntax: "key min max" + limit, Summary: "Gets a range by member, where all scores are equal."},
		{Name: "ZREVRANGEBYLEX", Arity: -4, Flags: reads, Keys: command.OneKey, Run: zrange(rangeQuery{by: byMember, reverse: true}),
			Syntax: "key max min" + limit, Summary: "Gets a range by member, last first."},
		{Name: "ZCOUNT", Arity: 4, Flags: reads, Keys: command.OneKey, Run: zcount(byScore),
			Syntax: "key min max", Summary: "Counts a range by score."},
		{Name: "ZLEXCOUNT", Arity: 4, Flags: reads, Keys: command.OneKey, Run: zcount(byMember),
			Syntax: "key min max", Summary: "Counts a range by member."},
		{Name: "ZREMRANGEBYRANK", Arity: 4, Flags: writes, Keys: command.OneKey, Run: zremrange(byRank),
			Syntax: "key start stop", Summary: "Removes a range by rank."},
		{Name: "ZREMRANGEBYSCORE", Arity: 4, Flags: writes, Keys: command.OneKey, Run: zremrange(byScore),
			Syntax: "key min max", Summary: "Removes a range by score."},
		{Name: "ZREMRANGEBYLEX", Arity: 4, Flags: writes, Keys: command.OneKey, Run: zremrange(byMember),
			Syntax: "key min max", Summary: "Removes a range by member."},
	}
}

// A measure is what the ends of a range are given in.
type measure uint8

const (
	byRank measure = iota
	byScore
	byMember
)

// A cut is a place in a sorted set: it reports whether a member lies beyond it.
type cut func(collection.Scored) bool

// scoreCut reads a bound such as 5, (5 or -inf.
func scoreCut(arg []byte, upper bool) (cut, error) {
	number, exclusive := bytes.CutPrefix(arg, []byte{'('})
	bound, ok := command.ParseFloat(number)
	if !ok {
		return nil, command.Error("ERR min or max is not a float")
	}
	if exclusive == upper {
		return func(s collection.Scored) bool { return s.Score >= bound }, nil
	}
	return func(s collection.Scored) bool { return s.Score > bound }, nil
}

// memberCut reads a bound such as [a, (a, - or +.
func memberCut(arg []byte, upper bool) (cut, error) {
	switch {
	case string(arg) == "-" || string(arg) == "+":
		return func(collection.Scored) bool { return arg[0] == '-' }, nil
	case len(arg) == 0 || arg[0] != '(' && arg[0] != '[':
		return nil, command.Error("ERR min or max not valid string range item")
	case arg[0] == '(' == upper:
		return func(s collection.Scored) bool { return s.Member >= string(arg[1:]) }, nil
	}
	return func(s collection.Scored) bool { return s.Member > string(arg[1:]) }, nil
}

// A rankRange is the members of a sorted set ranked from up to but not including to.
type rankRange struct {
	set      *collection.SortedSet
	from, to int
}

func (s rankRange) len() int { return s.to - s.from }

// limit skips offset members and keeps count of them, or all if that is
// negative, starting from the high end if reverse is set.
func (s rankRange) limit(offset, count int64, reverse bool) rankRange {
	if offset < 0 || offset >= int64(s.len()) {
		return rankRange{}
	}
	n := s.len() - int(offset)
	if count >= 0 {
		n = int(min(int64(n), count))
	}
	if reverse {
		return rankRange{s.set, s.to - int(offset) - n, s.to - int(offset)}
	}
	return rankRange{s.set, s.from + int(offset), s.from + int(offset) + n}
}

// between reads two bounds and finds the members between them in the set under key.
func between(c *command.Call, key []byte, by measure, low, high []byte) (rankRange, error) {
	if by == byRank {
		return betweenRanks(c, key, low, high)
	}
	read := scoreCut
	if by == byMember {
		read = memberCut
	}
	start, err := read(low, false)
	if err != nil {
		return rankRange{}, err
	}
	end, err := read(high, true)
	if err != nil {
		return rankRange{}, err
	}
	z, err := load[*collection.SortedSet](c, key)
	from := z.Search(start)
	return rankRange{z, from, max(from, z.Search(end))}, err
}

func betweenRanks(c *command.Call, key, low, high []byte) (rankRange, error) {
	start, startOK := command.ParseInt(low)
	stop, stopOK := command.ParseInt(high)
	if !startOK || !stopOK {
		return rankRange{}, command.ErrNotInteger
	}
	z, err := load[*collection.SortedSet](c, key)
	from, to := clampRange(start, stop, z.Len())
	return rankRange{z, from, to}, err
}

// A rangeQuery holds the options of ZRANGE and its relatives.
type rangeQuery struct {
	open          bool // by and reverse are for the options to set
	stores        bool
	by            measure
	reverse       bool
	withScores    bool
	offset, count int64
}

func (q *rangeQuery) parse(p *command.Parser) error {
	q.count = -1
	for p.More() {
		switch {
		case !q.stores && p.Word("WITHSCORES"):
			q.withScores = true
		case p.Valued("LIMIT", 2):
			q.offset, q.count = p.Int(), p.Int()
		case q.open && !q.reverse && p.Word("REV"):
			q.reverse = true
		case q.open && q.by == byRank && p.Word("BYSCORE"):
			q.by = byScore
		case q.open && q.by == byRank && p.Word("BYLEX"):
			q.by = byMember
		default:
			p.Fail(command.ErrSyntax)
		}
	}
	if q.count != -1 && q.by == byRank {
		p.Fail(command.Error("ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX"))
	}
	if q.withScores && q.by == byMember {
		p.Fail(command.Error("ERR syntax error, WITHSCORES not supported in combination with BYLEX"))
	}
	return p.End()
}

// run answers a query whose key is at a position and is followed by the bounds.
func (q *rangeQuery) run(c *command.Call, at int) (rankRange, error) {
	p := c.Parse(at + 3)
	if err := q.parse(&p); err != nil {
		return rankRange{}, err
	}
	low, high := c.Args[at+1], c.Args[at+2]
	if q.reverse && q.by != byRank {
		low, high = high, low
	}
	s, err := between(c, c.Args[at], q.by, low, high)
	switch {
	case q.by != byRank:
		s = s.limit(q.offset, q.count, q.reverse)
	case q.reverse:
		s.from, s.to = s.set.Len()-s.to, s.set.Len()-s.from
	}
	return s, err
}

func zrange(form rangeQuery) func(*command.Call) error {
	return func(c *command.Call) error {
		q := form
		s, err := q.run(c, 1)
		if err != nil {
			return err
		}
		answerScoredList(c, s.len(), s.set.Ranks(s.from, s.to, q.reverse), q.withScores)
		return nil
	}
}

func zrangestore(c *command.Call) error {
	q := rangeQuery{open: true, stores: true}
	s, err := q.run(c, 2)
	if err != nil {
		return err
	}
	return storeScored(c, s.set.Ranks(s.from, s.to, false))
}

func zcount(by measure) func(*command.Call) error {
	return func(c *command.Call) error {
		s, err := between(c, c.Args[1], by, c.Args[2], c.Args[3])
		return c.Counted(s.len(), err)
	}
}

func zremrange(by measure) func(*command.Call) error {
	return func(c *command.Call) error {
		s, err := between(c, c.Args[1], by, c.Args[2], c.Args[3])
		if err != nil || s.len() == 0 {
			return c.Counted(0, err)
		}
		return c.Counted(shrink(c, c.Args[1], s.set, collection.DeleteRanks(newEffect(c), s.from, s.to)))
	}
}

package redis

import (
	"iter"
	"math"
	"slices"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

func sortedSetCommands() []command.Command {
	commands := []command.Command{
		{Name: "ZADD", Arity: -4, Flags: writes, Keys: command.OneKey, Run: zadd,
			Syntax:  "key [EX s | PX ms] [NX | XX] [GT | LT] [CH] [INCR] score member [score member]...",
			Summary: "Adds members or changes their scores. The TTL applies only if this creates the key."},
		{Name: "ZINCRBY", Arity: -4, Flags: writes, Keys: command.OneKey, Run: zincrby,
			Syntax: "key n member [EX s | PX ms]", Summary: "Adds to a score. The TTL applies only if this creates the key."},
		{Name: "ZREM", Arity: -3, Flags: writes, Keys: command.OneKey, Run: on(zrem),
			Syntax: "key member...", Summary: "Removes members."},
		{Name: "ZCARD", Arity: 2, Flags: reads, Keys: command.OneKey, Run: on(length[*collection.SortedSet]),
			Syntax: "key", Summary: "Counts the members."},
		{Name: "ZSCORE", Arity: 3, Flags: reads, Keys: command.OneKey, Run: on(zscore),
			Syntax: "key member", Summary: "Gets a score."},
		{Name: "ZMSCORE", Arity: -3, Flags: reads, Keys: command.OneKey, Run: on(zmscore),
			Syntax: "key member...", Summary: "Gets several scores."},
		{Name: "ZRANK", Arity: -3, Flags: reads, Keys: command.OneKey, Run: zrank(false),
			Syntax: "key member [WITHSCORE]", Summary: "Gets a member's rank, counted from the lowest score."},
		{Name: "ZREVRANK", Arity: -3, Flags: reads, Keys: command.OneKey, Run: zrank(true),
			Syntax: "key member [WITHSCORE]", Summary: "Gets a member's rank, counted from the highest score."},
		{Name: "ZRANDMEMBER", Arity: -2, Flags: reads, Keys: command.OneKey, Run: zrandmember,
			Syntax: "key [count [WITHSCORES]]", Summary: "Gets members at random. A negative count allows repeats."},
		{Name: "ZSCAN", Arity: -3, Flags: reads, Keys: command.OneKey, Run: zscan,
			Syntax: "key cursor [MATCH pattern] [COUNT n]", Summary: "Pages through the members and scores."},
	}
	return slices.Concat(commands, zrangeCommands(), zpopCommands(), zcombineCommands())
}

// A scoring holds the options of ZADD.
type scoring struct {
	nx, xx, gt, lt, changed, increment bool
	expires                            int64
}

func parseScoring(p *command.Parser) scoring {
	s := scoring{expires: parseLifetime(p)}
	for {
		switch {
		case p.Word("NX"):
			s.nx = true
		case p.Word("XX"):
			s.xx = true
		case p.Word("GT"):
			s.gt = true
		case p.Word("LT"):
			s.lt = true
		case p.Word("CH"):
			s.changed = true
		case p.Word("INCR"):
			s.increment = true
		default:
			if err := s.check(p.Left()); err != nil {
				p.Fail(err)
			}
			return s
		}
	}
}

func (s *scoring) check(args int) error {
	switch {
	case args == 0 || args%2 != 0:
		return command.ErrSyntax
	case s.nx && s.xx:
		return command.Error("ERR XX and NX options at the same time are not compatible")
	case s.nx && (s.gt || s.lt) || s.gt && s.lt:
		return command.Error("ERR GT, LT, and/or NX options at the same time are not compatible")
	case s.increment && args > 2:
		return command.Error("ERR INCR option supports a single increment-element pair")
	}
	return nil
}

// allows reports whether a member may be given a score.
func (s *scoring) allows(score, old float64, exists bool) bool {
	if !exists {
		return !s.xx
	}
	return !s.nx && !(s.gt && score <= old) && !(s.lt && score >= old)
}

func zadd(c *command.Call) error {
	p := c.Parse(2)
	s := parseScoring(&p)
	pairs := p.Peek()
	scores := make([]float64, 0, 4)
	for p.More() {
		scores = append(scores, p.Float())
		p.Bytes()
	}
	z, err := loadAfter[*collection.SortedSet](c, &p)
	if err != nil {
		return err
	}
	if s.increment {
		return s.add(c, z, pairs[1], scores[0])
	}
	effect, changed := s.put(newEffect(c), z, pairs, scores)
	added, err := grow(c, z, effect, s.expires)
	if s.changed {
		added = changed
	}
	return c.Counted(added, err)
}

// put appends a step for each pair that changes anything, and counts those.
func (s *scoring) put(effect collection.Effect, z *collection.SortedSet, pairs [][]byte, scores []float64) (collection.Effect, int) {
	changed := 0
	earlier := make(map[string]float64) // a member may be given twice
	for i, score := range scores {
		member := pairs[2*i+1]
		old, exists := earlier[string(member)]
		if !exists {
			old, exists = z.Score(member)
		}
		if !s.allows(score, old, exists) || exists && score == old {
			continue
		}
		effect = collection.PutScore(effect, member, score)
		if changed++; i < len(scores)-1 {
			earlier[string(member)] = score
		}
	}
	return effect, changed
}

func (s *scoring) add(c *command.Call, z *collection.SortedSet, member []byte, n float64) (err error) {
	old, exists := z.Score(member)
	score := old + n
	switch {
	case !s.allows(score, old, exists):
		c.Null()
		return nil
	case math.IsNaN(score):
		return command.Error("ERR resulting score is not a number (NaN)")
	case !exists || score != old:
		_, err = grow(c, z, collection.PutScore(newEffect(c), member, score), s.expires)
	}
	c.Float(score)
	return err
}

func zincrby(c *command.Call) error {
	p := c.Parse(2)
	n, member := p.Float(), p.Bytes()
	s := scoring{expires: parseLifetime(&p)}
	z, err := loadAfter[*collection.SortedSet](c, &p)
	if err != nil {
		return err
	}
	return s.add(c, z, member, n)
}

func zrem(c *command.Call, z *collection.SortedSet) error {
	effect := newEffect(c)
	for _, member := range c.Args[2:] {
		if _, ok := z.Score(member); ok {
			effect = collection.DeleteScore(effect, member)
		}
	}
	return c.Counted(shrink(c, c.Args[1], z, effect))
}

func answerScore(c *command.Call, z *collection.SortedSet, member []byte) {
	if score, ok := z.Score(member); ok {
		c.Float(score)
	} else {
		c.Null()
	}
}

func zscore(c *command.Call, z *collection.SortedSet) error {
	answerScore(c, z, c.Args[2])
	return nil
}

func zmscore(c *command.Call, z *collection.SortedSet) error {
	c.Array(len(c.Args) - 2)
	for _, member := range c.Args[2:] {
		answerScore(c, z, member)
	}
	return nil
}

func zrank(reverse bool) func(*command.Call) error {
	return func(c *command.Call) error {
		if len(c.Args) > 4 {
			return c.WrongArity()
		}
		p := c.Parse(2)
		member, withScore := p.Bytes(), p.Word("WITHSCORE")
		z, err := loadAfter[*collection.SortedSet](c, &p)
		score, ok := z.Score(member)
		switch {
		case !ok && withScore:
			c.NullArray()
			return err
		case !ok:
			c.Null()
			return err
		case withScore:
			c.Array(2)
		}
		wanted := collection.Scored{Member: string(member), Score: score}
		rank := z.Search(func(s collection.Scored) bool { return !s.Less(wanted) })
		if reverse {
			rank = z.Len() - 1 - rank
		}
		if c.Count(rank); withScore {
			c.Float(score)
		}
		return nil
	}
}

// answerScored writes a member, and after it the score if that is wanted.
func answerScored(c *command.Call, s collection.Scored, withScore bool) {
	if c.Text(s.Member); withScore {
		c.Float(s.Score)
	}
}

// answerScoredList answers the n members of a sequence.
func answerScoredList(c *command.Call, n int, members iter.Seq[collection.Scored], withScores bool) {
	startPairs(c, n, withScores)
	for s := range members {
		startPair(c, withScores)
		answerScored(c, s, withScores)
	}
}

// storeScored replaces the first key with a sorted set, and answers its size.
func storeScored(c *command.Call, members iter.Seq[collection.Scored]) error {
	effect, n := newEffect(c), 0
	for s := range members {
		effect = collection.PutScore(effect, s.Member, s.Score)
		n++
	}
	return storeNew(c, backend.SortedSet, effect, n)
}

func zrandmember(c *command.Call) error {
	p := c.Parse(2)
	d := parseDraw(&p, "WITHSCORES")
	z, err := loadAfter[*collection.SortedSet](c, &p)
	if err != nil {
		return err
	}
	return d.answer(c, z.Len(), func(i int) { answerScored(c, z.At(i), d.paired) })
}

func zscan(c *command.Call) error {
	// The scores of a scan are strings in RESP3 too.
	return page(c,
		func(z *collection.SortedSet, i int) string { return z.At(i).Member },
		func(z *collection.SortedSet, i int) string { return string(command.AppendFloat(nil, z.At(i).Score)) })
}

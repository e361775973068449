package redis

import (
	"iter"
	"math"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

func zcombineCommands() []command.Command {
	const keys = "numkeys key..."
	const weighted = keys + " [WEIGHTS weight...] [AGGREGATE SUM|MIN|MAX]"
	counted, stored := command.KeySpec{Find: countedKeys(1)}, command.KeySpec{First: 1, Last: 1, Step: 1, Find: countedKeys(2)}
	union := combining{combine: collection.Union, weighted: true}
	intersection := combining{combine: collection.Intersection, weighted: true}
	difference := combining{combine: collection.Difference}
	return []command.Command{
		{Name: "ZUNION", Arity: -3, Flags: reads, Keys: counted, Run: union.answer,
			Syntax: weighted + " [WITHSCORES]", Summary: "Lists the members of any of the sets."},
		{Name: "ZINTER", Arity: -3, Flags: reads, Keys: counted, Run: intersection.answer,
			Syntax: weighted + " [WITHSCORES]", Summary: "Lists the members of all of the sets."},
		{Name: "ZDIFF", Arity: -3, Flags: reads, Keys: counted, Run: difference.answer,
			Syntax: keys + " [WITHSCORES]", Summary: "Lists the members of the first set that are in none of the others."},
		{Name: "ZUNIONSTORE", Arity: -4, Flags: writes, Keys: stored, Run: union.store,
			Syntax: "destination " + weighted, Summary: "Stores the result of `ZUNION`."},
		{Name: "ZINTERSTORE", Arity: -4, Flags: writes, Keys: stored, Run: intersection.store,
			Syntax: "destination " + weighted, Summary: "Stores the result of `ZINTER`."},
		{Name: "ZDIFFSTORE", Arity: -4, Flags: writes, Keys: stored, Run: difference.store,
			Syntax: "destination " + keys, Summary: "Stores the result of `ZDIFF`."},
		{Name: "ZINTERCARD", Arity: -3, Flags: reads, Keys: counted, Run: zintercard,
			Syntax: keys + " [LIMIT n]", Summary: "Counts the members of all of the sets."},
	}
}

// parseOperands takes a count and that many keys, of sorted sets or plain ones.
func parseOperands(p *command.Parser) []collection.Operand {
	c, n := p.Call, p.Int()
	if n < 1 {
		p.Fail(command.Errorf("ERR at least 1 input key is needed for '%s' command", c.Command.WireName()))
		return nil
	}
	keys := p.Keys(int(min(n, math.MaxInt)), command.ErrSyntax)
	operands := make([]collection.Operand, len(keys))
	for i, key := range keys {
		object, value := c.Embedded().Object(key)
		members, ok := object.(collection.Members)
		if value.Kind == backend.None {
			members = (*collection.Set)(nil)
		} else if !ok {
			p.Fail(core.ErrWrongType)
		}
		operands[i] = collection.Operand{Members: members, Weight: 1}
	}
	return operands
}

// A combining is a way to make one sorted set of several.
type combining struct {
	combine  collection.Combination
	weighted bool // it takes WEIGHTS and AGGREGATE
}

// run combines the keys that p starts with. WithScores, unless it is nil, is
// set by the option of that name.
func (how combining) run(p *command.Parser, withScores *bool) (iter.Seq[collection.Scored], error) {
	operands, aggregate := parseOperands(p), collection.Sum
	for p.More() {
		switch {
		case how.weighted && p.Valued("WEIGHTS", len(operands)):
			parseWeights(p, operands)
		case how.weighted && p.Valued("AGGREGATE", 1):
			aggregate = scoreAggregate(p)
		case withScores != nil && p.Word("WITHSCORES"):
			*withScores = true
		default:
			p.Fail(command.ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return nil, err
	}
	return how.combine(operands, aggregate), nil
}

func parseWeights(p *command.Parser, operands []collection.Operand) {
	for i := range operands {
		var ok bool
		if operands[i].Weight, ok = command.ParseFloat(p.Bytes()); !ok {
			p.Fail(command.Error("ERR weight value is not a float"))
		}
	}
}

func scoreAggregate(p *command.Parser) collection.Aggregate {
	if p.Word("SUM") {
		return collection.Sum
	}
	if p.Either("MIN", "MAX") {
		return collection.Min
	}
	return collection.Max
}

func (how combining) answer(c *command.Call) error {
	p, withScores := c.Parse(1), false
	members, err := how.run(&p, &withScores)
	if err != nil {
		return err
	}
	sorted := slices.SortedFunc(members, collection.Scored.Compare)
	answerScoredList(c, len(sorted), slices.Values(sorted), withScores)
	return nil
}

func (how combining) store(c *command.Call) error {
	p := c.Parse(2)
	members, err := how.run(&p, nil)
	if err != nil {
		return err
	}
	return storeScored(c, members)
}

func zintercard(c *command.Call) error {
	p := c.Parse(1)
	operands, limit := parseOperands(&p), cardinalityLimit(&p)
	if err := p.End(); err != nil {
		return err
	}
	return countCommon(c, operands, limit)
}

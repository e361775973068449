package command

import (
	"iter"
	"math"
	"slices"

	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

func zcombineCommands() []Command {
	const keys = "numkeys key..."
	const weighted = keys + " [WEIGHTS weight...] [AGGREGATE SUM|MIN|MAX]"
	counted, stored := KeySpec{Find: countedKeys(1)}, KeySpec{First: 1, Last: 1, Step: 1, Find: countedKeys(2)}
	union := combining{combine: collection.Union, weighted: true}
	intersection := combining{combine: collection.Intersection, weighted: true}
	difference := combining{combine: collection.Difference}
	return []Command{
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

// operands takes a count and that many keys, of sorted sets or plain ones.
func (p *Parser) operands() []collection.Operand {
	c, n := p.call, p.Int()
	if n < 1 {
		p.Fail(errorf("ERR at least 1 input key is needed for '%s' command", c.cmd.wireName()))
		return nil
	}
	keys := p.Keys(int(min(n, math.MaxInt)), errSyntax)
	operands := make([]collection.Operand, len(keys))
	for i, key := range keys {
		object, value := c.Embedded().Object(key)
		members, ok := object.(collection.Members)
		if value.Kind == backend.None {
			members = (*collection.Set)(nil)
		} else if !ok {
			p.Fail(errWrongType)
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
func (how combining) run(p *Parser, withScores *bool) (iter.Seq[collection.Scored], error) {
	operands, aggregate := p.operands(), collection.Sum
	for p.More() {
		switch {
		case how.weighted && p.Valued("WEIGHTS", len(operands)):
			p.weights(operands)
		case how.weighted && p.Valued("AGGREGATE", 1):
			aggregate = p.scoreAggregate()
		case withScores != nil && p.Word("WITHSCORES"):
			*withScores = true
		default:
			p.Fail(errSyntax)
		}
	}
	if err := p.End(); err != nil {
		return nil, err
	}
	return how.combine(operands, aggregate), nil
}

func (p *Parser) weights(operands []collection.Operand) {
	for i := range operands {
		var ok bool
		if operands[i].Weight, ok = parseFloat(p.Bytes()); !ok {
			p.Fail(Error("ERR weight value is not a float"))
		}
	}
}

func (p *Parser) scoreAggregate() collection.Aggregate {
	if p.Word("SUM") {
		return collection.Sum
	}
	if p.Either("MIN", "MAX") {
		return collection.Min
	}
	return collection.Max
}

func (how combining) answer(c *Call) error {
	p, withScores := c.Parse(1), false
	members, err := how.run(&p, &withScores)
	if err != nil {
		return err
	}
	sorted := slices.SortedFunc(members, collection.Scored.Compare)
	c.scoredList(len(sorted), slices.Values(sorted), withScores)
	return nil
}

func (how combining) store(c *Call) error {
	p := c.Parse(2)
	members, err := how.run(&p, nil)
	if err != nil {
		return err
	}
	return c.storeScored(members)
}

func zintercard(c *Call) error {
	p := c.Parse(1)
	operands, limit := p.operands(), p.cardinalityLimit()
	if err := p.End(); err != nil {
		return err
	}
	return c.countCommon(operands, limit)
}

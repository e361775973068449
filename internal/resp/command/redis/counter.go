package redis

import (
	"bytes"
	"math"
	"strconv"

	"github.com/penstock-gateway/penstock/internal/resp/command"
)

func counterCommands() []command.Command {
	const lifetime = " [EX s | PX ms]"
	return []command.Command{
		{Name: "INCR", Arity: -2, Flags: command.Write, Keys: command.OneKey, Run: stepCmd(1),
			Syntax: "key" + lifetime, Summary: "Adds 1. Here and below, the expiry applies only if the call creates the key."},
		{Name: "DECR", Arity: -2, Flags: command.Write, Keys: command.OneKey, Run: stepCmd(-1),
			Syntax: "key" + lifetime, Summary: "Subtracts 1."},
		{Name: "INCRBY", Arity: -3, Flags: command.Write, Keys: command.OneKey, Run: incrByCmd,
			Syntax: "key n [MAX limit]" + lifetime, Summary: "Adds `n`, or answers nil if the result would pass the limit."},
		{Name: "DECRBY", Arity: -3, Flags: command.Write, Keys: command.OneKey, Run: decrByCmd,
			Syntax: "key n" + lifetime, Summary: "Subtracts `n`."},
		{Name: "INCRBYFLOAT", Arity: -3, Flags: command.Write, Keys: command.OneKey, Run: incrByFloatCmd,
			Syntax: "key x" + lifetime, Summary: "Adds a decimal number."},
		{Name: "TAKE", Arity: 3, Flags: command.Write, Keys: command.OneKey, Run: takeCmd,
			Syntax: "key n", Summary: "Subtracts `n` and answers what is left, or nil if there is less than `n`."},
		{Name: "TRANSFER", Arity: -4, Flags: command.Write, Keys: twoKeys, Run: transferCmd,
			Syntax:  "source destination n [MAX cap]",
			Summary: "Moves `n` and answers both balances, or nil if the source is short or the destination would pass the cap."},
	}
}

// integer returns the number that s spells. A missing key counts as 0.
func (s str) integer() (int64, error) {
	n, ok := command.ParseInt(s.text)
	if !ok && s.exists() {
		return 0, command.ErrNotInteger
	}
	return n, nil
}

// integerAt reads a key that must be missing or hold an integer.
func integerAt(c *command.Call, key []byte) (int64, str, error) {
	s, err := editableStr(c, key)
	if err != nil {
		return 0, s, err
	}
	n, err := s.integer()
	return n, s, err
}

// expiresOr returns when s expires, or fresh if it is yet to be created.
func (s str) expiresOr(fresh int64) int64 {
	if s.exists() {
		return s.Expires
	}
	return fresh
}

func scratchDigits(c *command.Call, n int64) []byte { return strconv.AppendInt(c.Tx.Scratch(), n, 10) }

func stepCmd(delta int64) func(*command.Call) error {
	return func(c *command.Call) error {
		p := c.Parse(2)
		return incrementStr(c, &p, delta, math.MaxInt64)
	}
}

func incrByCmd(c *command.Call) error {
	p := c.Parse(2)
	delta := p.Int()
	return incrementStr(c, &p, delta, parseCeiling(&p))
}

func decrByCmd(c *command.Call) error {
	p := c.Parse(2)
	delta := p.Int()
	if delta == math.MinInt64 {
		return command.Error("ERR decrement would overflow")
	}
	return incrementStr(c, &p, -delta, math.MaxInt64)
}

// parseCeiling takes "MAX n" if it is next.
func parseCeiling(p *command.Parser) int64 {
	if p.Word("MAX") {
		return p.Int()
	}
	return math.MaxInt64
}

func incrementStr(c *command.Call, p *command.Parser, delta, ceiling int64) error {
	key, expires := c.Args[1], parseLifetime(p)
	if err := p.End(); err != nil {
		return err
	}
	n, old, err := integerAt(c, key)
	if err != nil {
		return err
	}
	n, fits := addInt(n, delta)
	switch {
	case !fits && (delta < 0 || ceiling == math.MaxInt64):
		return errOverflow
	case !fits || n > ceiling:
		c.Null()
		return nil
	}
	c.Int(n)
	return storeStr(c, key, scratchDigits(c, n), old.expiresOr(expires))
}

func incrByFloatCmd(c *command.Call) error {
	p := c.Parse(3)
	key, expires := c.Args[1], parseLifetime(&p)
	if err := p.End(); err != nil {
		return err
	}
	old, err := editableStr(c, key)
	if err != nil {
		return err
	}
	if !old.exists() {
		old.text = []byte("0")
	}
	stored, storedOK := parseLongFloat(old.text)
	delta, deltaOK := parseLongFloat(c.Args[2])
	if !storedOK || !deltaOK {
		return command.ErrNotFloat
	}
	sum, err := addLongFloats(stored, delta)
	if err != nil {
		return err
	}
	c.Bulk(sum)
	return storeStr(c, key, sum, old.expiresOr(expires))
}

func takeCmd(c *command.Call) error {
	p := c.Parse(2)
	amount := p.Between("n", 1, math.MaxInt64)
	if err := p.End(); err != nil {
		return err
	}
	n, old, err := integerAt(c, c.Args[1])
	if err != nil || n < amount {
		c.Null()
		return err
	}
	c.Int(n - amount)
	return storeStr(c, c.Args[1], scratchDigits(c, n-amount), old.Expires)
}

func transferCmd(c *command.Call) error {
	source, destination := c.Args[1], c.Args[2]
	p := c.Parse(3)
	amount, ceiling := p.Between("n", 1, math.MaxInt64), parseCeiling(&p)
	if bytes.Equal(source, destination) {
		p.Fail(errSameKey)
	}
	if err := p.End(); err != nil {
		return err
	}
	from, oldFrom, err := integerAt(c, source)
	if err != nil {
		return err
	}
	to, oldTo, err := integerAt(c, destination)
	if err != nil {
		return err
	}
	to, fits := addInt(to, amount)
	if from < amount || !fits || to > ceiling {
		c.Null()
		return nil
	}
	if err := admitStr(c, source); err != nil {
		return err
	}
	if err := storeStr(c, destination, scratchDigits(c, to), oldTo.Expires); err != nil {
		return err
	}
	putStr(c, source, scratchDigits(c, from-amount), oldFrom.Expires)
	c.Array(2)
	c.Int(from - amount)
	c.Int(to)
	return nil
}

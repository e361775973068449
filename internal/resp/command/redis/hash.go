package redis

import (
	"bytes"
	"math"
	"strconv"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/collection"
)

const errHashNotInteger command.Error = "ERR hash value is not an integer"

func hashCommands() []command.Command {
	return []command.Command{
		{Name: "HSET", Arity: -4, Flags: writes, Keys: command.OneKey, Run: hset,
			Syntax: "key field value [field value]...", Summary: "Sets fields and answers how many are new."},
		{Name: "HMSET", Arity: -4, Flags: writes, Keys: command.OneKey, Run: hmset,
			Syntax: "key field value [field value]...", Summary: "Sets fields."},
		{Name: "HSETNX", Arity: 4, Flags: writes, Keys: command.OneKey, Run: on(hsetnx),
			Syntax: "key field value", Summary: "Sets a field that is missing."},
		{Name: "HDEL", Arity: -3, Flags: writes, Keys: command.OneKey, Run: on(hdel),
			Syntax: "key field...", Summary: "Removes fields."},
		{Name: "HINCRBY", Arity: -4, Flags: writes, Keys: command.OneKey, Run: hincrby,
			Syntax: "key field n [EX s | PX ms]", Summary: "Adds to an integer field. The TTL applies only if this creates the key."},
		{Name: "HINCRBYFLOAT", Arity: 4, Flags: writes, Keys: command.OneKey, Run: hincrbyfloat,
			Syntax: "key field n", Summary: "Adds to a decimal field."},
		{Name: "HTRANSFER", Arity: -5, Flags: writes, Keys: command.OneKey, Run: htransfer,
			Syntax: "key from to n [MAX cap]", Summary: "Moves n between two fields and answers both, or null if one is short or the other would pass the cap."},
		{Name: "HGET", Arity: 3, Flags: reads, Keys: command.OneKey, Run: on(hget),
			Syntax: "key field", Summary: "Gets a field."},
		{Name: "HMGET", Arity: -3, Flags: reads, Keys: command.OneKey, Run: on(hmget),
			Syntax: "key field...", Summary: "Gets several fields."},
		{Name: "HGETALL", Arity: 2, Flags: reads, Keys: command.OneKey, Run: on(hgetall),
			Syntax: "key", Summary: "Gets every field and value."},
		{Name: "HKEYS", Arity: 2, Flags: reads, Keys: command.OneKey, Run: on(hkeys),
			Syntax: "key", Summary: "Lists the fields."},
		{Name: "HVALS", Arity: 2, Flags: reads, Keys: command.OneKey, Run: on(hvals),
			Syntax: "key", Summary: "Lists the values."},
		{Name: "HLEN", Arity: 2, Flags: reads, Keys: command.OneKey, Run: on(length[*collection.Hash]),
			Syntax: "key", Summary: "Counts the fields."},
		{Name: "HEXISTS", Arity: 3, Flags: reads, Keys: command.OneKey, Run: on(hexists),
			Syntax: "key field", Summary: "Tells whether a field is there."},
		{Name: "HSTRLEN", Arity: 3, Flags: reads, Keys: command.OneKey, Run: on(hstrlen),
			Syntax: "key field", Summary: "Gets the length of a field's value."},
		{Name: "HRANDFIELD", Arity: -2, Flags: reads, Keys: command.OneKey, Run: hrandfield,
			Syntax: "key [count [WITHVALUES]]", Summary: "Gets fields at random. A negative count allows repeats."},
		{Name: "HSCAN", Arity: -3, Flags: reads, Keys: command.OneKey, Run: hscan,
			Syntax: "key cursor [MATCH pattern] [COUNT n]", Summary: "Pages through the fields and values."},
	}
}

func hset(c *command.Call) error { return c.Counted(putFields(c)) }

func hmset(c *command.Call) error {
	_, err := putFields(c)
	c.OK()
	return err
}

func putFields(c *command.Call) (added int, err error) {
	if len(c.Args)%2 != 0 {
		return 0, c.WrongArity()
	}
	h, err := load[*collection.Hash](c, c.Args[1])
	if err != nil {
		return 0, err
	}
	effect := newEffect(c)
	for i := 2; i < len(c.Args); i += 2 {
		effect = collection.PutField(effect, c.Args[i], c.Args[i+1])
	}
	return grow(c, h, effect, 0)
}

func hsetnx(c *command.Call, h *collection.Hash) error {
	if _, ok := h.Get(c.Args[2]); ok {
		c.Int(0)
		return nil
	}
	return c.Counted(grow(c, h, collection.PutField(newEffect(c), c.Args[2], c.Args[3]), 0))
}

func hdel(c *command.Call, h *collection.Hash) error {
	effect := newEffect(c)
	for _, field := range c.Args[2:] {
		if _, ok := h.Get(field); ok {
			effect = collection.DeleteField(effect, field)
		}
	}
	return c.Counted(shrink(c, c.Args[1], h, effect))
}

// integerField reads a field as an integer, a missing one as zero.
func integerField(h *collection.Hash, field []byte) (int64, error) {
	value, ok := h.Get(field)
	if !ok {
		return 0, nil
	}
	n, ok := command.ParseInt([]byte(value))
	if !ok {
		return 0, errHashNotInteger
	}
	return n, nil
}

func putIntegerField(effect collection.Effect, field []byte, n int64) collection.Effect {
	var buf [20]byte
	return collection.PutField(effect, field, strconv.AppendInt(buf[:0], n, 10))
}

func hincrby(c *command.Call) error {
	p := c.Parse(2)
	field, n, expires := p.Bytes(), p.Int(), parseLifetime(&p)
	h, err := loadAfter[*collection.Hash](c, &p)
	if err != nil {
		return err
	}
	old, err := integerField(h, field)
	if err != nil {
		return err
	}
	sum, ok := addInt(old, n)
	if !ok {
		return errOverflow
	}
	_, err = grow(c, h, putIntegerField(newEffect(c), field, sum), expires)
	c.Int(sum)
	return err
}

func hincrbyfloat(c *command.Call) error {
	field := c.Args[2]
	n, ok := parseLongFloat(c.Args[3])
	if !ok {
		return command.ErrNotFloat
	}
	if n.IsInf() {
		return command.Error("ERR value is NaN or Infinity")
	}
	h, err := load[*collection.Hash](c, c.Args[1])
	if err != nil {
		return err
	}
	value, ok := h.Get(field)
	if !ok {
		value = "0"
	}
	old, ok := parseLongFloat([]byte(value))
	if !ok {
		return command.Error("ERR hash value is not a float")
	}
	sum, err := addLongFloats(old, n)
	if err != nil {
		return err
	}
	_, err = grow(c, h, collection.PutField(newEffect(c), field, sum), 0)
	c.Bulk(sum)
	return err
}

func htransfer(c *command.Call) error {
	p := c.Parse(2)
	from, to, n := p.Bytes(), p.Bytes(), p.Between("n", 1, math.MaxInt64)
	most := parseCeiling(&p)
	if bytes.Equal(from, to) {
		p.Fail(command.Error("ERR source and destination fields are the same"))
	}
	h, err := loadAfter[*collection.Hash](c, &p)
	if err != nil {
		return err
	}
	source, err := integerField(h, from)
	if err != nil {
		return err
	}
	target, err := integerField(h, to)
	if err != nil {
		return err
	}
	target, fits := addInt(target, n)
	if source < n || !fits || target > most {
		c.Null()
		return nil
	}
	_, err = grow(c, h, putIntegerField(putIntegerField(newEffect(c), from, source-n), to, target), 0)
	c.Array(2)
	c.Int(source - n)
	c.Int(target)
	return err
}

func loadField(c *command.Call, h *collection.Hash, field []byte) {
	if value, ok := h.Get(field); ok {
		c.Text(value)
	} else {
		c.Null()
	}
}

func hget(c *command.Call, h *collection.Hash) error {
	loadField(c, h, c.Args[2])
	return nil
}

func hmget(c *command.Call, h *collection.Hash) error {
	c.Array(len(c.Args) - 2)
	for _, field := range c.Args[2:] {
		loadField(c, h, field)
	}
	return nil
}

func hgetall(c *command.Call, h *collection.Hash) error {
	c.Map(h.Len())
	for i := range h.Len() {
		c.Text(h.Field(i))
		c.Text(h.Value(i))
	}
	return nil
}

func hkeys(c *command.Call, h *collection.Hash) error { return answerTexts(c, 0, h.Len(), h.Field) }
func hvals(c *command.Call, h *collection.Hash) error { return answerTexts(c, 0, h.Len(), h.Value) }

func hexists(c *command.Call, h *collection.Hash) error {
	_, ok := h.Get(c.Args[2])
	c.Bool(ok)
	return nil
}

func hstrlen(c *command.Call, h *collection.Hash) error {
	value, _ := h.Get(c.Args[2])
	c.Count(len(value))
	return nil
}

func hrandfield(c *command.Call) error {
	p := c.Parse(2)
	d := parseDraw(&p, "WITHVALUES")
	h, err := loadAfter[*collection.Hash](c, &p)
	if err != nil {
		return err
	}
	return d.answer(c, h.Len(), func(i int) {
		if c.Text(h.Field(i)); d.paired {
			c.Text(h.Value(i))
		}
	})
}

func hscan(c *command.Call) error { return page(c, (*collection.Hash).Field, (*collection.Hash).Value) }

package redis

import (
	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

func expiryCommands() []command.Command {
	const when = " [NX | XX | GT | LT]"
	return []command.Command{
		{Name: "EXPIRE", Arity: -3, Flags: command.Write, Keys: command.OneKey, Run: expireCmd(inSeconds),
			Syntax: "key seconds" + when, Summary: "Sets how long a key lives."},
		{Name: "PEXPIRE", Arity: -3, Flags: command.Write, Keys: command.OneKey, Run: expireCmd(inMillis),
			Syntax: "key ms" + when, Summary: "Sets how long a key lives."},
		{Name: "EXPIREAT", Arity: -3, Flags: command.Write, Keys: command.OneKey, Run: expireCmd(atSeconds),
			Syntax: "key unix_seconds" + when, Summary: "Sets when a key expires."},
		{Name: "PEXPIREAT", Arity: -3, Flags: command.Write, Keys: command.OneKey, Run: expireCmd(atMillis),
			Syntax: "key unix_ms" + when, Summary: "Sets when a key expires."},
		{Name: "PERSIST", Arity: 2, Flags: command.Write, Keys: command.OneKey, Run: persistCmd,
			Syntax: "key", Summary: "Removes a key's expiry."},
		{Name: "TTL", Arity: 2, Flags: command.Opaque, Keys: command.OneKey, Run: ttlCmd(inSeconds),
			Syntax: "key", Summary: "Answers the seconds left, -1 for no expiry or -2 for no key."},
		{Name: "PTTL", Arity: 2, Flags: command.Opaque, Keys: command.OneKey, Run: ttlCmd(inMillis),
			Syntax: "key", Summary: "Answers the milliseconds left."},
		{Name: "EXPIRETIME", Arity: 2, Flags: command.Opaque, Keys: command.OneKey, Run: ttlCmd(atSeconds),
			Syntax: "key", Summary: "Answers when a key expires, in Unix seconds."},
		{Name: "PEXPIRETIME", Arity: 2, Flags: command.Opaque, Keys: command.OneKey, Run: ttlCmd(atMillis),
			Syntax: "key", Summary: "Answers when a key expires, in Unix milliseconds."},
	}
}

// setExpiry changes when a key that exists expires. A time past deletes it.
func setExpiry(c *command.Call, key []byte, expires int64) error {
	if expires != 0 && expires <= c.Tx.Now() {
		return deleteKey(c, key)
	}
	if err := c.Tx.Admit(key, backend.None, backend.Synced); err != nil {
		return err
	}
	if c.Remote() == nil {
		c.Embedded().SetExpiry(key, expires, backend.Synced)
		return nil
	}
	v := c.Tx.Get(key)
	v.Expires = expires
	c.Tx.Put(key, v, backend.Synced)
	return nil
}

type expireCondition struct{ nx, xx, gt, lt bool }

func (when *expireCondition) parse(p command.Parser) error {
	for p.More() {
		switch {
		case p.Word("NX"):
			when.nx = true
		case p.Word("XX"):
			when.xx = true
		case p.Word("GT"):
			when.gt = true
		case p.Word("LT"):
			when.lt = true
		default:
			return command.Errorf("ERR Unsupported option %.128s", p.Bytes())
		}
	}
	switch {
	case when.nx && (when.xx || when.gt || when.lt):
		return command.Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case when.gt && when.lt:
		return command.Error("ERR GT and LT options at the same time are not compatible")
	}
	return nil
}

// allows reports whether next may replace the expiry old, which is zero for none.
func (when *expireCondition) allows(old, next int64) bool {
	if old == 0 {
		return !when.xx && !when.gt
	}
	return !when.nx && (!when.gt || next > old) && (!when.lt || next < old)
}

func expireCmd(form timeForm) func(*command.Call) error {
	return func(c *command.Call) error {
		var when expireCondition
		if err := when.parse(c.Parse(3)); err != nil {
			return err
		}
		n, ok := command.ParseInt(c.Args[2])
		if !ok {
			return command.ErrNotInteger
		}
		expires, ok := deadlineOf(c, n, form)
		if !ok {
			return invalidExpiry(c)
		}
		v := c.Tx.Get(c.Args[1])
		return expireIf(c, v.Kind != backend.None && when.allows(v.Expires, expires), expires)
	}
}

func persistCmd(c *command.Call) error { return expireIf(c, c.Tx.Get(c.Args[1]).Expires != 0, 0) }

func expireIf(c *command.Call, change bool, expires int64) error {
	c.Bool(change)
	if !change {
		return nil
	}
	return setExpiry(c, c.Args[1], expires)
}

func ttlCmd(form timeForm) func(*command.Call) error {
	return func(c *command.Call) error {
		switch v := c.Tx.Get(c.Args[1]); {
		case v.Kind == backend.None:
			c.Int(-2)
		case v.Expires == 0:
			c.Int(-1)
		default:
			ms := uint64(v.Expires - c.Tx.Now()) // unsigned, to leave room for rounding
			if form.absolute {
				ms += uint64(c.Tx.Wall())
			}
			c.Int(int64((ms + uint64(form.unit/2)) / uint64(form.unit)))
		}
		return nil
	}
}

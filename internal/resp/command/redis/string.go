package redis

import (
	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

func stringCommands() []command.Command {
	pairs := command.KeySpec{First: 1, Last: -1, Step: 2}
	return []command.Command{
		{Name: "GET", Arity: 2, Keys: command.OneKey, Run: getCmd,
			Syntax: "key", Summary: "Gets a string."},
		{Name: "SET", Arity: -3, Flags: command.Write, Keys: command.OneKey, Run: setCmd,
			Syntax:  "key value [NX | XX | IFEQ old | IFGT | IFLT] [GET] [EX s | PX ms | EXAT s | PXAT ms | KEEPTTL]",
			Summary: "Sets a string, perhaps only if it is missing, present, equal to `old`, or a lesser or greater integer."},
		{Name: "SETNX", Arity: 3, Flags: command.Write, Keys: command.OneKey, Run: msetCmd(true),
			Syntax: "key value", Summary: "Sets a string if the key is missing."},
		{Name: "SETEX", Arity: 4, Flags: command.Write, Keys: command.OneKey, Run: setExCmd(inSeconds),
			Syntax: "key seconds value", Summary: "Sets a string that expires."},
		{Name: "PSETEX", Arity: 4, Flags: command.Write, Keys: command.OneKey, Run: setExCmd(inMillis),
			Syntax: "key ms value", Summary: "Sets a string that expires."},
		{Name: "SETV", Arity: -3, Flags: command.Write, Keys: command.OneKey, Run: setVersionCmd,
			Syntax: "key value [version]", Summary: "Sets a string if `version` is its current one, and answers the next."},
		{Name: "GETSET", Arity: 3, Flags: command.Write, Keys: command.OneKey, Run: getSetCmd,
			Syntax: "key value", Summary: "Sets a string and answers the old one."},
		{Name: "GETDEL", Arity: 2, Flags: command.Write, Keys: command.OneKey, Run: getDelCmd,
			Syntax: "key", Summary: "Gets a string and deletes it."},
		{Name: "GETEX", Arity: -2, Flags: command.Write, Keys: command.OneKey, Run: getExCmd,
			Syntax: "key [EX s | PX ms | EXAT s | PXAT ms | PERSIST]", Summary: "Gets a string and changes its expiry."},
		{Name: "DELEX", Arity: 4, Flags: command.Write, Keys: command.OneKey, Run: delIfEqualCmd,
			Syntax: "key IFEQ old", Summary: "Deletes a string if it equals `old`."},
		{Name: "MGET", Arity: -2, Keys: command.EveryArg, Run: mgetCmd,
			Syntax: "key...", Summary: "Gets several strings."},
		{Name: "MSET", Arity: -3, Flags: command.Write, Keys: pairs, Run: msetCmd(false),
			Syntax: "key value [key value]...", Summary: "Sets several strings."},
		{Name: "MSETNX", Arity: -3, Flags: command.Write, Keys: pairs, Run: msetCmd(true),
			Syntax: "key value [key value]...", Summary: "Sets several strings if none of the keys exists."},
		{Name: "STRLEN", Arity: 2, Flags: command.Opaque, Keys: command.OneKey, Run: strlenCmd,
			Syntax: "key", Summary: "Answers the length of a string."},
		{Name: "GETRANGE", Arity: 4, Keys: command.OneKey, Run: getRangeCmd,
			Syntax: "key start end", Summary: "Gets part of a string."},
		{Name: "SUBSTR", Arity: 4, Keys: command.OneKey, Run: getRangeCmd,
			Syntax: "key start end", Summary: "The same as `GETRANGE`."},
		{Name: "SETRANGE", Arity: 4, Flags: command.Write, Keys: command.OneKey, Run: setRangeCmd,
			Syntax: "key offset value", Summary: "Overwrites part of a string."},
		{Name: "APPEND", Arity: 3, Flags: command.Write, Keys: command.OneKey, Run: appendCmd,
			Syntax: "key value", Summary: "Adds to the end of a string."},
		{Name: "LCS", Arity: -3, Keys: twoKeys, Run: lcsCmd,
			Syntax: "key1 key2 [LEN] [IDX] [MINMATCHLEN n] [WITHMATCHLEN]", Summary: "Finds the longest common subsequence of two strings."},
	}
}

// A str is a key read as a string.
type str struct {
	backend.Value
	text []byte
}

func (s str) exists() bool { return s.Kind != backend.None }

// loadStr reads a key that must be missing or hold some kind of string.
func loadStr(c *command.Call, key []byte) (str, error) {
	v := c.Tx.Get(key)
	text, ok := ops.Text(v)
	if !ok && v.Kind != backend.None {
		return str{}, core.ErrWrongType
	}
	return str{v, text}, nil
}

// editableStr is str for a command that derives the new value from the old, and
// so would change a versioned string behind its version's back.
func editableStr(c *command.Call, key []byte) (str, error) {
	s, err := loadStr(c, key)
	if s.Kind == backend.Versioned {
		return str{}, core.ErrWrongType
	}
	return s, err
}

func admitStr(c *command.Call, key []byte) error {
	return c.Tx.Admit(key, backend.String, backend.Synced)
}

// putStr stores a plain string, which must have been admitted.
func putStr(c *command.Call, key, text []byte, expires int64) {
	if expires != 0 && expires <= c.Tx.Now() {
		c.Tx.Delete(key, backend.Synced)
		return
	}
	c.Tx.Put(key, backend.Value{Kind: backend.String, Expires: expires, Data: text}, backend.Synced)
}

func storeStr(c *command.Call, key, text []byte, expires int64) error {
	if err := admitStr(c, key); err != nil {
		return err
	}
	putStr(c, key, text, expires)
	return nil
}

// answerStr replies with the string of the call's key, and reports whether
// there is one.
func answerStr(c *command.Call) (bool, error) {
	s, err := loadStr(c, c.Args[1])
	c.BulkOrNull(s.text, s.exists())
	return s.exists(), err
}

func getCmd(c *command.Call) error {
	_, err := answerStr(c)
	return err
}

func getSetCmd(c *command.Call) error {
	if _, err := answerStr(c); err != nil {
		return err
	}
	return storeStr(c, c.Args[1], c.Args[2], 0)
}

func getDelCmd(c *command.Call) error {
	if exists, err := answerStr(c); !exists {
		return err
	}
	return deleteKey(c, c.Args[1])
}

func getExCmd(c *command.Call) error {
	p := c.Parse(2)
	var expiry expiryOption
	for p.More() {
		if !expiry.take(&p, "PERSIST") {
			p.Fail(command.ErrSyntax)
		}
	}
	if err := p.End(); err != nil {
		return err
	}
	if exists, err := answerStr(c); !exists || expiry.word == "" {
		return err
	}
	expires, err := expiry.deadline(c)
	if err != nil {
		return err
	}
	return setExpiry(c, c.Args[1], expires)
}

func mgetCmd(c *command.Call) error {
	c.Array(len(c.Args) - 1)
	for _, key := range c.Args[1:] {
		c.BulkOrNull(ops.Text(c.Tx.Get(key)))
	}
	return nil
}

func strlenCmd(c *command.Call) error {
	s, err := loadStr(c, c.Args[1])
	c.Count(len(s.text))
	return err
}

func getRangeCmd(c *command.Call) error {
	p := c.Parse(2)
	start, end := p.Int(), p.Int()
	if err := p.End(); err != nil {
		return err
	}
	s, err := loadStr(c, c.Args[1])
	size := int64(len(s.text))
	backwards := end < 0 && end < start && start < 0
	if start < 0 {
		start = max(start+size, 0)
	}
	if end < 0 {
		end = max(end+size, 0)
	}
	if end = min(end, size-1); backwards || start > end {
		c.Bulk(nil)
	} else {
		c.Bulk(s.text[start : end+1])
	}
	return err
}

func setRangeCmd(c *command.Call) error {
	p := c.Parse(2)
	offset, patch := p.Int(), p.Bytes()
	if err := p.End(); err != nil {
		return err
	}
	if offset < 0 {
		return command.Error("ERR offset is out of range")
	}
	s, err := editableStr(c, c.Args[1])
	if err != nil || len(patch) == 0 {
		c.Count(len(s.text))
		return err
	}
	return spliceStr(c, s, offset, patch)
}

func appendCmd(c *command.Call) error {
	s, err := editableStr(c, c.Args[1])
	if err != nil {
		return err
	}
	return spliceStr(c, s, int64(len(s.text)), c.Args[2])
}

// spliceStr writes patch into s, the call's key, and answers the new length. Only
// the patch is journalled, unless a cache entry has to become a plain string first.
func spliceStr(c *command.Call, s str, offset int64, patch []byte) error {
	key := c.Args[1]
	if offset > int64(core.MaxValueSize-len(patch)) {
		return errValueSize
	}
	if err := admitStr(c, key); err != nil {
		return err
	}
	size := max(len(s.text), int(offset)+len(patch))
	c.Count(size)
	if c.Remote() != nil {
		text := append(append(c.Tx.Scratch(), s.text...), make([]byte, size-len(s.text))...)
		copy(text[offset:], patch)
		putStr(c, key, text, s.Expires)
		return nil
	}
	if s.Kind != backend.String {
		putStr(c, key, append(c.Tx.Scratch(), s.text...), s.Expires)
	}
	c.Embedded().Splice(key, int(offset), patch, backend.Synced)
	return nil
}

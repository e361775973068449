package command

import (
	"bytes"
	"strings"

	"github.com/penstock-gateway/penstock/internal/base/glob"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

const errSameKey Error = "ERR source and destination objects are the same"

func keyCommands() []Command {
	return []Command{
		{Name: "DEL", Arity: -2, Flags: Write, Keys: everyArg, Run: delCmd,
			Syntax: "key...", Summary: "Deletes keys and cancels their fills."},
		{Name: "UNLINK", Arity: -2, Flags: Write, Keys: everyArg, Run: delCmd,
			Syntax: "key...", Summary: "The same as `DEL`."},
		{Name: "EXISTS", Arity: -2, Flags: Opaque, Keys: everyArg, Run: existsCmd,
			Syntax: "key...", Summary: "Counts the keys that exist."},
		{Name: "TOUCH", Arity: -2, Flags: Opaque, Keys: everyArg, Run: existsCmd,
			Syntax: "key...", Summary: "The same as `EXISTS`."},
		{Name: "TYPE", Arity: 2, Flags: Opaque, Keys: oneKey, Run: typeCmd,
			Syntax: "key", Summary: "Names what a key holds: one of Redis's types, `limit`, `idempotency`, `lease`, `semaphore` or `once`."},
		{Name: "RENAME", Arity: 3, Flags: Write, Keys: twoKeys, Run: renameCmd(true),
			Syntax: "key newkey", Summary: "Renames a key."},
		{Name: "RENAMENX", Arity: 3, Flags: Write, Keys: twoKeys, Run: renameCmd(false),
			Syntax: "key newkey", Summary: "Renames a key unless the new name is taken."},
		{Name: "COPY", Arity: -3, Flags: Write | AllKeys, Keys: twoKeys, Run: copyCmd, Remote: remoteCopyCmd,
			Syntax: "source destination [DB db] [REPLACE]", Summary: "Copies a key."},
		{Name: "MOVE", Arity: 3, Flags: Write | AllKeys, Keys: oneKey, Run: moveCmd,
			Syntax: "key db", Summary: "Moves a key to another database."},
		{Name: "SCAN", Arity: -2, Flags: Embedded | NoTx, Run: scanCmd, Remote: scanCmd,
			Syntax: "cursor [MATCH pattern] [COUNT n] [TYPE type]", Summary: "Lists keys a few at a time."},
		{Name: "KEYS", Arity: 2, Flags: AllKeys, Run: keysCmd, Remote: remoteKeysCmd,
			Syntax: "pattern", Summary: "Lists the keys that match, holding up the namespace meanwhile."},
		{Name: "RANDOMKEY", Arity: 1, Flags: AllKeys, Run: randomKeyCmd, Remote: remoteRandomKeyCmd,
			Summary: "Answers some key."},
		{Name: "DBSIZE", Arity: 1, Flags: AllKeys, Run: dbSizeCmd, Remote: remoteDBSizeCmd,
			Summary: "Counts the keys of the database."},
		{Name: "FLUSHDB", Arity: -1, Flags: Write | AllKeys, Role: access.Admin, Run: flushCmd(false), Remote: remoteFlushCmd(false),
			Syntax: "[ASYNC | SYNC] [EVERYTHING]", Summary: "Deletes the keys of the database; [protected keys](redis.md#protected-keys) only with `EVERYTHING`."},
		{Name: "FLUSHALL", Arity: -1, Flags: Write | AllKeys, Role: access.Admin, Run: flushCmd(true), Remote: remoteFlushCmd(true),
			Syntax: "[ASYNC | SYNC] [EVERYTHING]", Summary: "The same for every database of the namespace."},
	}
}

func (c *Call) admitDelete(key []byte) error { return c.Tx.Admit(key, backend.None, backend.Synced) }

func (c *Call) deleteKey(key []byte) error {
	if err := c.admitDelete(key); err != nil {
		return err
	}
	c.Tx.Delete(key, backend.Synced)
	return nil
}

func delCmd(c *Call) error {
	for _, key := range c.Args[1:] {
		if err := c.admitDelete(key); err != nil {
			return err
		}
	}
	deleted := 0
	for _, key := range c.Args[1:] {
		if c.Tx.Delete(key, backend.Synced) {
			deleted++
		}
	}
	c.Count(deleted)
	return nil
}

func existsCmd(c *Call) error {
	found := 0
	for _, key := range c.Args[1:] {
		if c.Tx.Get(key).Kind != backend.None {
			found++
		}
	}
	c.Count(found)
	return nil
}

func typeCmd(c *Call) error {
	c.Status(c.Tx.Get(c.Args[1]).Kind.String())
	return nil
}

func renameCmd(replace bool) func(*Call) error {
	return func(c *Call) error {
		source, destination := c.Args[1], c.Args[2]
		if c.Tx.Get(source).Kind == backend.None {
			return errNoSuchKey
		}
		free := c.Tx.Get(destination).Kind == backend.None
		if replace {
			c.OK()
		} else {
			c.Bool(free)
		}
		if !replace && !free || bytes.Equal(source, destination) {
			return nil
		}
		if err := c.admitDelete(source); err != nil {
			return err
		}
		if c.session.embedded == nil {
			c.Tx.Put(destination, c.Tx.Get(source), backend.Synced)
			c.Tx.Delete(source, backend.Synced)
			return nil
		}
		c.Embedded().Rename(source, c.db, destination)
		return nil
	}
}

// kindIn returns what key holds in another database.
func (c *Call) kindIn(db int, key []byte) backend.Kind {
	if db == c.db {
		return c.Tx.Get(key).Kind
	}
	tx := c.Embedded()
	defer tx.Select(c.db)
	tx.Select(db)
	return tx.Get(key).Kind
}

func copyCmd(c *Call) error {
	source, destination := c.Args[1], c.Args[2]
	db, replace := c.db, false
	p := c.Parse(3)
	for p.More() {
		switch {
		case p.Word("REPLACE"):
			replace = true
		case p.Word("DB"):
			db = p.database()
		default:
			p.Fail(errSyntax)
		}
	}
	if db == c.db && bytes.Equal(source, destination) {
		p.Fail(errSameKey)
	}
	if err := p.End(); err != nil {
		return err
	}
	if db != c.db && c.session.embedded == nil {
		return errNotEmbedded
	}
	kind, old := c.Tx.Get(source).Kind, c.kindIn(db, destination)
	if old == backend.Record {
		return errRecord
	}
	if kind == backend.None || !replace && old != backend.None {
		c.Bool(false)
		return nil
	}
	if err := c.Tx.Admit(destination, kind, backend.Synced); err != nil {
		return err
	}
	if c.session.embedded == nil {
		c.Tx.Put(destination, c.Tx.Get(source), backend.Synced)
	} else {
		c.Embedded().Copy(source, db, destination)
	}
	c.Bool(true)
	return nil
}

func moveCmd(c *Call) error {
	p := c.Parse(2)
	key, db := c.Args[1], p.database()
	if db == c.db {
		p.Fail(errSameKey)
	}
	if err := p.End(); err != nil {
		return err
	}
	if c.Tx.Get(key).Kind == backend.None || c.kindIn(db, key) != backend.None {
		c.Bool(false)
		return nil
	}
	if err := c.admitDelete(key); err != nil {
		return err
	}
	c.Embedded().Rename(key, db, key)
	c.Bool(true)
	return nil
}

func scanCmd(c *Call) error {
	var kind []byte
	p := c.Parse(1)
	s := p.Scan(func() bool {
		if !p.Word("TYPE") {
			return false
		}
		kind = p.Bytes()
		return true
	})
	if err := p.End(); err != nil {
		return err
	}
	mark, found := c.Mark(), 0
	visit := func(key []byte, v backend.Value) {
		typed := kind != nil && strings.EqualFold(view(kind), v.Kind.String())
		if (kind == nil || typed) && s.matches(key) && (typed && ownKind(v.Kind) || listed(s.pattern, key, v.Kind)) {
			c.Bulk(key)
			found++
		}
	}
	if c.nested {
		next := c.Embedded().Scan(s.cursor, s.count, visit)
		c.ScanAt(mark, found, next)
		return nil
	}
	if remote := c.session.distant; remote != nil {
		next, err := remote.Scan(c.session.ctx, c.db, s.cursor, visit)
		c.ScanAt(mark, found, next)
		return err
	}
	next, receipt, err := c.session.embedded.Scan(c.session.ctx, c.db, s.cursor, s.count, visit)
	c.receipt = receipt
	c.ScanAt(mark, found, next)
	return err
}

func keysCmd(c *Call) error {
	const step = 1 << 20
	mark, found := c.Mark(), 0
	visit := func(key []byte, v backend.Value) {
		if glob.Match(c.Args[1], key) && listed(c.Args[1], key, v.Kind) {
			c.Bulk(key)
			found++
		}
	}
	for cursor := c.Embedded().Scan(0, step, visit); cursor != 0; {
		cursor = c.Embedded().Scan(cursor, step, visit)
	}
	c.ArrayAt(mark, found)
	return nil
}

func randomKeyCmd(c *Call) error {
	key := c.Embedded().RandomKey()
	c.bulkOrNull(key, key != nil)
	return nil
}

func dbSizeCmd(c *Call) error {
	keys, _ := c.Embedded().Count(c.db)
	c.Count(keys)
	return nil
}

// flushMode takes the ASYNC or SYNC of a flush, which change nothing here, and
// ends the parse.
func (p *Parser) flushMode() error {
	_ = p.Word("ASYNC") || p.Word("SYNC")
	return p.End()
}

// flushesEverything parses FLUSHDB and FLUSHALL.
func (c *Call) flushesEverything() (bool, error) {
	p := c.Parse(1)
	_ = p.Word("ASYNC") || p.Word("SYNC")
	everything := p.Word("EVERYTHING")
	return everything, p.End()
}

func flushCmd(all bool) func(*Call) error {
	return func(c *Call) error {
		everything, err := c.flushesEverything()
		if err != nil {
			return err
		}
		if err := c.admitDelete(nil); err != nil {
			return err
		}
		for db := range backend.Databases {
			switch {
			case !all && db != c.db:
			case everything:
				c.Embedded().Flush(db)
			default:
				c.Embedded().FlushExcept(db, protected)
			}
		}
		c.OK()
		return nil
	}
}

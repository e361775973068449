package redis

import (
	"bytes"
	"strings"

	"github.com/penstock-gateway/penstock/internal/base/glob"
	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
)

const errSameKey command.Error = "ERR source and destination objects are the same"

func keyCommands() []command.Command {
	return []command.Command{
		{Name: "DEL", Arity: -2, Flags: command.Write, Keys: command.EveryArg, Run: delCmd,
			Syntax: "key...", Summary: "Deletes keys and cancels their fills."},
		{Name: "UNLINK", Arity: -2, Flags: command.Write, Keys: command.EveryArg, Run: delCmd,
			Syntax: "key...", Summary: "The same as `DEL`."},
		{Name: "EXISTS", Arity: -2, Flags: command.Opaque, Keys: command.EveryArg, Run: existsCmd,
			Syntax: "key...", Summary: "Counts the keys that exist."},
		{Name: "TOUCH", Arity: -2, Flags: command.Opaque, Keys: command.EveryArg, Run: existsCmd,
			Syntax: "key...", Summary: "The same as `EXISTS`."},
		{Name: "TYPE", Arity: 2, Flags: command.Opaque, Keys: command.OneKey, Run: typeCmd,
			Syntax: "key", Summary: "Names what a key holds: one of Redis's types, `limit`, `idempotency`, `lease`, `semaphore` or `once`."},
		{Name: "RENAME", Arity: 3, Flags: command.Write, Keys: twoKeys, Run: renameCmd(true),
			Syntax: "key newkey", Summary: "Renames a key."},
		{Name: "RENAMENX", Arity: 3, Flags: command.Write, Keys: twoKeys, Run: renameCmd(false),
			Syntax: "key newkey", Summary: "Renames a key unless the new name is taken."},
		{Name: "COPY", Arity: -3, Flags: command.Write | command.AllKeys, Keys: twoKeys, Run: copyCmd, Remote: remoteCopyCmd,
			Syntax: "source destination [DB db] [REPLACE]", Summary: "Copies a key."},
		{Name: "MOVE", Arity: 3, Flags: command.Write | command.AllKeys, Keys: command.OneKey, Run: moveCmd,
			Syntax: "key db", Summary: "Moves a key to another database."},
		{Name: "SCAN", Arity: -2, Flags: command.Embedded | command.NoTx, Run: scanCmd, Remote: scanCmd,
			Syntax: "cursor [MATCH pattern] [COUNT n] [TYPE type]", Summary: "Lists keys a few at a time."},
		{Name: "KEYS", Arity: 2, Flags: command.AllKeys, Run: keysCmd(eachKey), Remote: keysCmd(eachRemoteKey),
			Syntax: "pattern", Summary: "Lists the keys that match, holding up the namespace meanwhile."},
		{Name: "RANDOMKEY", Arity: 1, Flags: command.AllKeys, Run: randomKeyCmd, Remote: remoteRandomKeyCmd,
			Summary: "Answers some key."},
		{Name: "DBSIZE", Arity: 1, Flags: command.AllKeys, Run: dbSizeCmd, Remote: remoteDBSizeCmd,
			Summary: "Counts the keys of the database."},
		{Name: "FLUSHDB", Arity: -1, Flags: command.Write | command.AllKeys, Role: access.Admin, Run: flushCmd(false), Remote: remoteFlushCmd(false),
			Syntax: "[ASYNC | SYNC] [EVERYTHING]", Summary: "Deletes the keys of the database; [protected keys](redis.md#protected-keys) only with `EVERYTHING`."},
		{Name: "FLUSHALL", Arity: -1, Flags: command.Write | command.AllKeys, Role: access.Admin, Run: flushCmd(true), Remote: remoteFlushCmd(true),
			Syntax: "[ASYNC | SYNC] [EVERYTHING]", Summary: "The same for every database of the namespace."},
	}
}

func admitDelete(c *command.Call, key []byte) error {
	return c.Tx.Admit(key, backend.None, backend.Synced)
}

func deleteKey(c *command.Call, key []byte) error {
	if err := admitDelete(c, key); err != nil {
		return err
	}
	c.Tx.Delete(key, backend.Synced)
	return nil
}

func delCmd(c *command.Call) error {
	for _, key := range c.Args[1:] {
		if err := admitDelete(c, key); err != nil {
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

func existsCmd(c *command.Call) error {
	found := 0
	for _, key := range c.Args[1:] {
		if c.Tx.Get(key).Kind != backend.None {
			found++
		}
	}
	c.Count(found)
	return nil
}

func typeCmd(c *command.Call) error {
	c.Status(c.Tx.Get(c.Args[1]).Kind.String())
	return nil
}

func renameCmd(replace bool) func(*command.Call) error {
	return func(c *command.Call) error {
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
		if err := admitDelete(c, source); err != nil {
			return err
		}
		if c.Remote() != nil {
			c.Tx.Put(destination, c.Tx.Get(source), backend.Synced)
			c.Tx.Delete(source, backend.Synced)
			return nil
		}
		c.Embedded().Rename(source, c.DB, destination)
		return nil
	}
}

// kindIn returns what key holds in another database.
func kindIn(c *command.Call, db int, key []byte) backend.Kind {
	if db == c.DB {
		return c.Tx.Get(key).Kind
	}
	tx := c.Embedded()
	defer tx.Select(c.DB)
	tx.Select(db)
	return tx.Get(key).Kind
}

func copyCmd(c *command.Call) error {
	source, destination := c.Args[1], c.Args[2]
	db, replace := c.DB, false
	p := c.Parse(3)
	for p.More() {
		switch {
		case p.Word("REPLACE"):
			replace = true
		case p.Word("DB"):
			db = p.Database()
		default:
			p.Fail(command.ErrSyntax)
		}
	}
	if db == c.DB && bytes.Equal(source, destination) {
		p.Fail(errSameKey)
	}
	if err := p.End(); err != nil {
		return err
	}
	if db != c.DB && c.Remote() != nil {
		return command.ErrNotEmbedded
	}
	kind, old := c.Tx.Get(source).Kind, kindIn(c, db, destination)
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
	if c.Remote() != nil {
		c.Tx.Put(destination, c.Tx.Get(source), backend.Synced)
	} else {
		c.Embedded().Copy(source, db, destination)
	}
	c.Bool(true)
	return nil
}

func moveCmd(c *command.Call) error {
	p := c.Parse(2)
	key, db := c.Args[1], p.Database()
	if db == c.DB {
		p.Fail(errSameKey)
	}
	if err := p.End(); err != nil {
		return err
	}
	if c.Tx.Get(key).Kind == backend.None || kindIn(c, db, key) != backend.None {
		c.Bool(false)
		return nil
	}
	if err := admitDelete(c, key); err != nil {
		return err
	}
	c.Embedded().Rename(key, db, key)
	c.Bool(true)
	return nil
}

func scanCmd(c *command.Call) error {
	var kind []byte
	p := c.Parse(1)
	s := parseScan(&p, func() bool {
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
		typed := kind != nil && strings.EqualFold(command.View(kind), v.Kind.String())
		if (kind == nil || typed) && s.matches(key) && (typed && ownKind(v.Kind) || listed(s.pattern, key, v.Kind)) {
			c.Bulk(key)
			found++
		}
	}
	records := recordsFor(s.pattern)
	if kind != nil {
		records.Wanted = strings.EqualFold(command.View(kind), backend.Record.String())
	}
	if c.Nested() {
		next := c.Embedded().Scan(s.cursor, s.count, records, visit)
		c.ScanAt(mark, found, next)
		return nil
	}
	if remote := c.Remote(); remote != nil {
		next, err := remote.Scan(c.Context(), c.DB, s.cursor, visit)
		c.ScanAt(mark, found, next)
		return err
	}
	next, receipt, err := c.Space().(*embedded.Namespace).Scan(c.Context(), c.DB, s.cursor, s.count, records, visit)
	c.Receipt = receipt
	c.ScanAt(mark, found, next)
	return err
}

// recordsFor says which records on disk a pattern may list.
func recordsFor(pattern []byte) embedded.OnDisk {
	prefix := pattern
	if wild := bytes.IndexAny(pattern, `*?[\`); wild >= 0 {
		prefix = pattern[:wild]
	}
	return embedded.OnDisk{Wanted: listed(pattern, nil, backend.Record), Prefix: prefix}
}

func keysCmd(each func(*command.Call, func([]byte, backend.Value)) error) func(*command.Call) error {
	return func(c *command.Call) error {
		mark, found := c.Mark(), 0
		err := each(c, func(key []byte, v backend.Value) {
			if glob.Match(c.Args[1], key) && listed(c.Args[1], key, v.Kind) {
				c.Bulk(key)
				found++
			}
		})
		c.ArrayAt(mark, found)
		return err
	}
}

func eachKey(c *command.Call, visit func([]byte, backend.Value)) error {
	const step = 1 << 20
	tx := c.Embedded()
	for cursor := tx.Scan(0, step, embedded.OnDisk{}, visit); cursor != 0; {
		cursor = tx.Scan(cursor, step, embedded.OnDisk{}, visit)
	}
	if records := recordsFor(c.Args[1]); records.Wanted {
		tx.KeysOnDisk(records.Prefix, func(key []byte) bool {
			visit(key, backend.Value{Kind: backend.Record})
			return true
		})
	}
	return nil
}

func randomKeyCmd(c *command.Call) error {
	key := c.Embedded().RandomKey()
	c.BulkOrNull(key, key != nil)
	return nil
}

func dbSizeCmd(c *command.Call) error {
	keys, _ := c.Embedded().Count(c.DB)
	c.Count(keys)
	return nil
}

// flushesEverything parses FLUSHDB and FLUSHALL. ASYNC and SYNC change nothing here.
func flushesEverything(c *command.Call) (bool, error) {
	p := c.Parse(1)
	_ = p.Word("ASYNC") || p.Word("SYNC")
	everything := p.Word("EVERYTHING")
	return everything, p.End()
}

func flushCmd(all bool) func(*command.Call) error {
	return func(c *command.Call) error {
		everything, err := flushesEverything(c)
		if err != nil {
			return err
		}
		if err := admitDelete(c, nil); err != nil {
			return err
		}
		for db := range backend.Databases {
			switch {
			case !all && db != c.DB:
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

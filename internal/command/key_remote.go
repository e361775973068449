package command

import (
	"math/rand/v2"

	"github.com/penstock-gateway/penstock/internal/backend"
	"github.com/penstock-gateway/penstock/internal/glob"
)

// This file has the key commands as they are on a remote back end, which cannot
// hold a whole namespace still.

// eachRemoteKey visits each key of the database once.
func (c *Call) eachRemoteKey(visit func(key []byte)) error {
	seen := map[string]bool{}
	return c.session.distant.Each(c.session.ctx, c.db, func(key []byte, _ backend.Value) bool {
		if !seen[string(key)] {
			seen[string(key)] = true
			visit(key)
		}
		return true
	})
}

func remoteKeysCmd(c *Call) error {
	mark, found := c.Mark(), 0
	err := c.eachRemoteKey(func(key []byte) {
		if glob.Match(c.Args[1], key) {
			c.Bulk(key)
			found++
		}
	})
	c.ArrayAt(mark, found)
	return err
}

func remoteRandomKeyCmd(c *Call) error {
	const sample = 100
	var chosen []byte
	seen := 0
	err := c.session.distant.Each(c.session.ctx, c.db, func(key []byte, _ backend.Value) bool {
		if seen++; rand.N(seen) == 0 {
			chosen = append(chosen[:0], key...)
		}
		return seen < sample
	})
	c.bulkOrNull(chosen, seen > 0)
	return err
}

func remoteDBSizeCmd(c *Call) error {
	keys := 0
	err := c.eachRemoteKey(func([]byte) { keys++ })
	c.Count(keys)
	return err
}

func remoteFlushCmd(all bool) func(*Call) error {
	return func(c *Call) error {
		p := c.Parse(1)
		if err := p.flushMode(); err != nil {
			return err
		}
		for db := range backend.Databases {
			if !all && db != c.db {
				continue
			}
			if err := c.session.distant.Flush(c.session.ctx, db); err != nil {
				return err
			}
		}
		c.OK()
		return nil
	}
}

func remoteCopyCmd(c *Call) error {
	return backend.Run(c.session.ctx, c.session.space, c.db, c.keys, backend.OpFunc(func(tx backend.Tx) error {
		c.Tx, c.buf = tx, c.buf[:c.mark]
		return copyCmd(c)
	}))
}

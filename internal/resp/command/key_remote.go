package command

import (
	"math/rand/v2"

	"github.com/penstock-gateway/penstock/internal/base/glob"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// This file has the key commands as they are on a remote back end, which cannot
// hold a whole namespace still.

// eachRemoteKey visits each key of the database once.
func (c *Call) eachRemoteKey(visit func(key []byte, kind backend.Kind)) error {
	seen := map[string]bool{}
	return c.session.distant.Each(c.session.ctx, c.db, func(key []byte, v backend.Value) bool {
		if !seen[string(key)] {
			seen[string(key)] = true
			visit(key, v.Kind)
		}
		return true
	})
}

func remoteKeysCmd(c *Call) error {
	mark, found := c.Mark(), 0
	err := c.eachRemoteKey(func(key []byte, kind backend.Kind) {
		if glob.Match(c.Args[1], key) && listed(c.Args[1], key, kind) {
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
	err := c.eachRemoteKey(func([]byte, backend.Kind) { keys++ })
	c.Count(keys)
	return err
}

func remoteFlushCmd(all bool) func(*Call) error {
	return func(c *Call) error {
		everything, err := c.flushesEverything()
		if err != nil {
			return err
		}
		keep := protected
		if everything {
			keep = nil
		}
		for db := range backend.Databases {
			if !all && db != c.db {
				continue
			}
			if err := c.session.distant.Flush(c.session.ctx, db, keep); err != nil {
				return err
			}
		}
		c.OK()
		return nil
	}
}

func remoteCopyCmd(c *Call) error {
	return backend.Run(c.session.ctx, c.session.space, c.db, c.keys, c)
}

package redis

import (
	"math/rand/v2"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// This file has the key commands as they are on a remote back end, which cannot
// hold a whole namespace still.

// eachRemoteKey visits each key of the database once.
func eachRemoteKey(c *command.Call, visit func([]byte, backend.Value)) error {
	seen := map[string]bool{}
	return c.Space().Each(c.Context(), c.DB, func(key []byte, v backend.Value) bool {
		if !seen[string(key)] {
			seen[string(key)] = true
			visit(key, v)
		}
		return true
	})
}

func remoteRandomKeyCmd(c *command.Call) error {
	const sample = 100
	var chosen []byte
	seen := 0
	err := c.Space().Each(c.Context(), c.DB, func(key []byte, _ backend.Value) bool {
		if seen++; rand.N(seen) == 0 {
			chosen = append(chosen[:0], key...)
		}
		return seen < sample
	})
	c.BulkOrNull(chosen, seen > 0)
	return err
}

func remoteDBSizeCmd(c *command.Call) error {
	keys := 0
	err := eachRemoteKey(c, func([]byte, backend.Value) { keys++ })
	return c.Counted(keys, err)
}

func remoteFlushCmd(all bool) func(*command.Call) error {
	return func(c *command.Call) error {
		everything, err := flushesEverything(c)
		if err != nil {
			return err
		}
		keep := protected
		if everything {
			keep = nil
		}
		for db := range backend.Databases {
			if !all && db != c.DB {
				continue
			}
			if err := c.Remote().Flush(c.Context(), db, keep); err != nil {
				return err
			}
		}
		c.OK()
		return nil
	}
}

func remoteCopyCmd(c *command.Call) error {
	return backend.Run(c.Context(), c.Space(), c.DB, c.Keys(), c)
}

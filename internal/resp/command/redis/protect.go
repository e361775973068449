package redis

import (
	"bytes"
	"slices"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/ops"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// This file keeps Redis's commands, which frameworks send without knowing what
// else the server holds, from harming or showing Penstock's own state.

const (
	errRecord   command.Error = "WRONGTYPE the key holds an idempotency record, which only the IDEM commands may change"
	errReserved command.Error = "WRONGTYPE the key belongs to an API key, a meter, a balance or an alert, which only the APIKEY and POLICY commands may change"
	errHidden   command.Error = "NOPERM the read role may not see cached values, job payloads or other values that Penstock stores"
)

// protectedPrefixes start the keys of Penstock's own state, whatever they hold, besides the reserved ones.
var protectedPrefixes = [][]byte{
	[]byte("penstock:idem:"), []byte("penstock:quota:"), []byte("penstock:limit:"),
	[]byte("penstock:jobs:"), []byte("penstock:queues"), []byte("penstock:schedule:"), []byte("penstock:keyring:"),
	ops.TokenKey(""), ops.SubjectKey(""),
}

func hasProtectedPrefix(key []byte) bool {
	return backend.Reserved(key) || slices.ContainsFunc(protectedPrefixes, func(prefix []byte) bool { return bytes.HasPrefix(key, prefix) })
}

// protected reports whether a key must outlive the clearing of a cache. A flush
// spares it, and it is listed only for a client that asks for its like.
func protected(key []byte, kind backend.Kind) bool { return ownKind(kind) || hasProtectedPrefix(key) }

// ownKind reports whether Redis lacks the kind.
func ownKind(kind backend.Kind) bool {
	switch kind {
	case backend.Record, backend.Counter, backend.Lease, backend.Semaphore, backend.Once:
		return true
	}
	return false
}

// listed reports whether KEYS and SCAN show a key that matches pattern.
func listed(pattern, key []byte, kind backend.Kind) bool {
	return !protected(key, kind) || hasProtectedPrefix(pattern)
}

// guarded puts checkKeys ahead of each command.
func guarded(commands []command.Command) []command.Command {
	for i, cmd := range commands {
		run := cmd.Run
		commands[i].Run = func(c *command.Call) error {
			if err := checkKeys(c); err != nil {
				return err
			}
			return run(c)
		}
	}
	return commands
}

// checkKeys refuses a command of Redis's that would change an idempotency record
// or a reserved key, or show the read role a value that REST hides from it.
func checkKeys(c *command.Call) error {
	writes := c.Command.Flags&command.Write != 0
	if !writes && (c.Command.Flags&command.Opaque != 0 || c.Role() != access.Read) {
		return nil
	}
	for _, key := range c.Keys() {
		switch kind := c.Tx.Get(key).Kind; {
		case writes && kind == backend.Record:
			return errRecord
		case writes && backend.Reserved(key):
			return errReserved
		case !writes && (kind == backend.Cached || bytes.HasPrefix(key, []byte("penstock:"))):
			return errHidden
		}
	}
	return nil
}

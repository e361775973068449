// Package redis holds the commands of the Redis keyspace: strings, keys,
// collections, streams and Lua scripts. None of the three jobs depends on it, and
// unlike them it may use the embedded back end's own types.
package redis

import "github.com/penstock-gateway/penstock/internal/resp/command"

// Families returns the commands for one server, in the order of the reference.
func Families() []command.Family {
	return []command.Family{
		{Title: "Strings", Commands: guarded(stringCommands())},
		{Title: "Counters", Commands: guarded(counterCommands())},
		{Title: "Keys", Commands: guarded(keyCommands())},
		{Title: "Expiry", Commands: guarded(expiryCommands())},
		{Title: "Hashes", Commands: guarded(hashCommands())},
		{Title: "Lists", Commands: guarded(listCommands())},
		{Title: "Sets", Commands: guarded(setCommands())},
		{Title: "Sorted sets", Commands: guarded(sortedSetCommands())},
		{Title: "Streams", Commands: guarded(streamCommands())},
		{Title: "Scripts", Commands: scriptCommands()},
	}
}

// The errors that several families share, in Redis's words where it has them.
const (
	errNotFinite command.Error = "ERR increment would produce NaN or Infinity"
	errOverflow  command.Error = "ERR increment or decrement would overflow"
	errNegative  command.Error = "ERR value is out of range, must be positive"
	errNoSuchKey command.Error = "ERR no such key"
	errCursor    command.Error = "ERR invalid cursor"
	errValueSize command.Error = "ERR string exceeds maximum allowed size (16 MiB)"
)

// The usual key positions.
var (
	twoKeys   = command.KeySpec{First: 1, Last: 2, Step: 1}
	secondArg = command.KeySpec{First: 2, Last: 2, Step: 1}
)

// countedKeys finds the keys that follow their count at position at.
func countedKeys(at int) func(keys, args [][]byte) [][]byte {
	return func(keys, args [][]byte) [][]byte {
		n, ok := command.ParseInt(args[at])
		if !ok || n < 0 || n > int64(len(args)-at-1) {
			return keys
		}
		return append(keys, args[at+1:at+1+int(n)]...)
	}
}

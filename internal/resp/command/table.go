// Package command holds the table of RESP commands, the session that runs them,
// and the handlers for the three jobs, the connection and the server. Those for
// the Redis keyspace are in the package redis below it.
//
// A handler runs inside one back-end operation and knows nothing of sockets, so
// the same handler serves a plain call, a transaction and a script.
package command

import (
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-gateway/penstock/internal/service/access"
)

// A Command is one row of the table.
type Command struct {
	// Name is in upper case. A subcommand has two words, as in "XINFO STREAM".
	Name string

	// Arity counts the name's words too. A negative one is a minimum.
	Arity int

	Flags Flags
	Keys  KeySpec

	// Role is the least role that may call it. Empty means App for a Write
	// command and Read for any other.
	Role access.Role

	Syntax  string // the arguments, for the reference
	Summary string // one sentence, for the reference

	// Prepare, if set, runs once before the operation, for a command whose
	// keys are not among its arguments. It names them with [Call.Declare] and
	// may leave what it parsed in [Call.State]. It has no Tx and must not call
	// the back end, whose locks a transaction or script already holds.
	Prepare func(c *Call) error

	// Run writes exactly one reply, or returns an error, which replaces whatever
	// it wrote. There is no rollback, so it checks everything before its first
	// write. It runs again after each wait.
	Run func(c *Call) error

	// Remote, if set, stands in for Run on a remote back end, outside any
	// operation, for a command that would otherwise need the embedded one.
	Remote func(c *Call) error

	family      string
	subcommands map[string]*Command
}

// Flags say what a command does and what it needs.
type Flags uint16

// The flags.
const (
	Write     Flags = 1 << iota // may change data
	Blocking                    // may wait
	Embedded                    // needs the embedded back end, and may call [Call.Embedded]
	AllKeys                     // Embedded, and may touch any key of the namespace
	NoTx                        // starts outside any operation, and so has no Tx
	NoScript                    // refused in scripts
	NoMulti                     // refused inside MULTI
	Unqueued                    // runs at once inside MULTI
	NoAuth                      // allowed before AUTH
	Scripting                   // needs an access key that was granted scripts
	PubSub                      // allowed while a RESP2 connection is subscribed
	Overlaps                    // on a remote back end, may run beside its neighbours in a pipeline
	Opaque                      // shows nothing of what a key holds but its kind, size or life
)

// A KeySpec says which arguments are keys.
type KeySpec struct {
	// First, Last and Step are argument positions, the name being 0. A negative
	// Last counts from the end, -1 being the last argument.
	First, Last, Step int

	// Find, if set, appends the keys that have no fixed position. It must cope
	// with malformed arguments, which the handler then refuses.
	Find func(keys, args [][]byte) [][]byte
}

// The usual key positions.
var (
	OneKey   = KeySpec{First: 1, Last: 1, Step: 1}
	EveryArg = KeySpec{First: 1, Last: -1, Step: 1}
)

func (k *KeySpec) appendKeys(keys, args [][]byte) [][]byte {
	if k.First > 0 {
		last := k.Last
		if last < 0 {
			last += len(args)
		}
		for i := k.First; i <= last && i < len(args); i += k.Step {
			keys = append(keys, args[i])
		}
	}
	if k.Find != nil {
		keys = k.Find(keys, args)
	}
	return keys
}

// A Family is a section of the reference.
type Family struct {
	Title    string
	Commands []Command
}

// families lists every command, in the order of the reference.
func families(keyspace []Family) []Family {
	jobs := []Family{
		{"Idempotency", idempotencyCommands()},
		{"Limits", limitCommands()},
		{"Policies and tenants", catalogCommands()},
		{"Cache", cacheCommands()},
		{"Leases", leaseCommands()},
		{"Job queues", jobCommands()},
		{"Revocation", revocationCommands()},
		{"API keys", apiKeyCommands()},
	}
	connection := []Family{
		{"Transactions", transactionCommands()},
		{"Pub/Sub", pubsubCommands()},
		{"Connection", slices.Concat(connectionCommands(), clientCommands())},
		{"Server", slices.Concat(serverCommands(), introspectionCommands())},
	}
	return slices.Concat(jobs, keyspace, connection)
}

// maxNameSize is more than the longest word of any command's name.
const maxNameSize = 32

// A Table finds commands by name.
type Table struct {
	byName map[string]*Command
	all    []*Command // in the order of the reference, without the parents of subcommands
}

// NewTable returns the table of this package's commands and those of keyspace.
func NewTable(keyspace []Family) *Table {
	t := &Table{byName: make(map[string]*Command)}
	for _, f := range families(keyspace) {
		for i := range f.Commands {
			f.Commands[i].family = f.Title
			t.add(&f.Commands[i])
		}
	}
	return t
}

func (t *Table) add(cmd *Command) {
	if cmd.Flags&AllKeys != 0 {
		cmd.Flags |= Embedded
	}
	if cmd.Role == "" {
		cmd.Role = access.Read
		if cmd.Flags&Write != 0 {
			cmd.Role = access.App
		}
	}
	if slices.ContainsFunc(t.all, func(other *Command) bool { return other.Name == cmd.Name }) {
		panic("command: " + cmd.Name + " is in the table twice")
	}
	t.all = append(t.all, cmd)

	name, sub, isSub := strings.Cut(cmd.Name, " ")
	if !isSub {
		t.byName[name] = cmd
		return
	}
	parent := t.byName[name]
	if parent == nil {
		parent = &Command{Name: name, Arity: -2}
		t.byName[name] = parent
	}
	if parent.subcommands == nil {
		parent.subcommands = make(map[string]*Command)
	}
	parent.subcommands[sub] = cmd
}

// find returns the command that args call, having checked their number.
func (t *Table) find(args [][]byte) (*Command, error) {
	cmd := lookup(t.byName, args[0])
	if cmd == nil {
		return nil, unknownCommand(args)
	}
	if cmd.subcommands != nil && len(args) > 1 {
		if cmd = lookup(cmd.subcommands, args[1]); cmd == nil {
			return nil, Errorf("ERR unknown subcommand '%.128s'", args[1])
		}
	}
	if len(args) != cmd.Arity && (cmd.Arity > 0 || len(args) < -cmd.Arity) {
		return nil, cmd.wrongArity()
	}
	return cmd, nil
}

func lookup(commands map[string]*Command, name []byte) *Command {
	var buf [maxNameSize]byte
	if len(name) > len(buf) {
		return nil
	}
	for i, b := range name {
		buf[i] = upper(b)
	}
	return commands[string(buf[:len(name)])]
}

func unknownCommand(args [][]byte) error {
	var shown []byte
	for _, arg := range args[1:] {
		if len(shown) >= 128 {
			break
		}
		shown = fmt.Appendf(shown, "'%.*s' ", 128-len(shown), arg)
	}
	return Errorf("ERR unknown command '%.128s', with args beginning with: %s", args[0], shown)
}

// WireName spells the name as Redis does in replies: "xinfo|stream".
func (cmd *Command) WireName() string {
	return strings.ToLower(strings.ReplaceAll(cmd.Name, " ", "|"))
}

func (cmd *Command) wrongArity() error {
	return Errorf("ERR wrong number of arguments for '%s' command", cmd.WireName())
}

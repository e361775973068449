package command

import (
	"bytes"

	"github.com/penstock-gateway/penstock/internal/store/embedded"
)

const (
	// maxHeldSize bounds each of the things a client can make its session hold:
	// queued commands, watched keys and subscriptions.
	maxHeldSize = 64 << 20

	// heldOverhead is charged for each string held, so that empty ones count.
	heldOverhead = 32
)

// A transaction is the state of MULTI and WATCH.
type transaction struct {
	open      bool
	spoiled   bool // a command was refused, so EXEC will be
	queue     []queued
	queueSize int

	watches   map[watchedKey]*embedded.Watch
	watchSize int
	watchLost bool // the session left the namespace of its watches
}

type queued struct {
	cmd  *Command
	args [][]byte
}

type watchedKey struct {
	db  int
	key string
}

func transactionCommands() []Command {
	return []Command{
		{Name: "MULTI", Arity: 1, Flags: NoTx | NoScript | Unqueued, Run: multiCmd,
			Summary: "Starts queueing commands."},
		{Name: "EXEC", Arity: 1, Flags: Embedded | NoTx | NoScript | Unqueued, Run: execCmd, Remote: refuseExecCmd,
			Summary: "Runs the queued commands as one step, unless a watched key has changed."},
		{Name: "DISCARD", Arity: 1, Flags: NoTx | NoScript | Unqueued, Run: discardCmd,
			Summary: "Drops the queued commands and the watches."},
		{Name: "WATCH", Arity: -2, Flags: Embedded | NoScript | Unqueued, Keys: EveryArg, Run: watchCmd,
			Syntax: "key...", Summary: "Makes the next `EXEC` fail if one of the keys changes first."},
		{Name: "UNWATCH", Arity: 1, Flags: NoTx | NoScript, Run: unwatchCmd,
			Summary: "Drops the watches."},
	}
}

func multiCmd(c *Call) error {
	if c.session.multi.open {
		return Error("ERR MULTI calls can not be nested")
	}
	c.session.multi.open = true
	c.OK()
	return nil
}

func (t *transaction) spoil() { t.spoiled = t.open }

func (t *transaction) enqueue(reply *Reply, cmd *Command, args [][]byte) error {
	if cmd.Flags&NoMulti != 0 {
		t.spoil()
		return Error("ERR Command not allowed inside a transaction")
	}
	if t.queueSize += heldSize(args); t.queueSize > maxHeldSize {
		t.spoil()
		return Error("ERR transaction is longer than 64 MiB")
	}
	if !t.spoiled {
		t.queue = append(t.queue, queued{cmd, cloneArgs(args)})
	}
	reply.Status("QUEUED")
	return nil
}

func heldSize(args [][]byte) (size int) {
	for _, arg := range args {
		size += len(arg) + heldOverhead
	}
	return size
}

// cloneArgs copies args with two allocations, however many there are.
func cloneArgs(args [][]byte) [][]byte {
	data := bytes.Join(args, nil)
	clone := make([][]byte, len(args))
	for i, arg := range args {
		clone[i], data = data[:len(arg):len(arg)], data[len(arg):]
	}
	return clone
}

func execCmd(c *Call) error {
	t := &c.session.multi
	if !t.open {
		return Error("ERR EXEC without MULTI")
	}
	defer t.reset()
	if t.spoiled {
		return Error("EXECABORT Transaction discarded because of previous errors.")
	}
	return c.WithAllKeys(t.run)
}

// refuseExecCmd is where a remote back end refuses a transaction. Refusing MULTI
// would let the commands that are pipelined behind it run one by one.
func refuseExecCmd(c *Call) error {
	c.session.multi.reset()
	return ErrNotEmbedded
}

func (t *transaction) run(c *Call) error {
	if t.changed(c.Embedded()) {
		c.NullArray()
		return nil
	}
	c.Array(len(t.queue))
	c.Embedded().KeepWhole()
	inner := c.inner(c.Reply)
	for _, q := range t.queue {
		inner.runInner(q.cmd, q.args)
		if err := c.Embedded().Refusal(); err != nil {
			return err
		}
	}
	if inner.DB != c.DB {
		c.session.setDB(inner.DB)
	}
	return nil
}

func (t *transaction) changed(tx *embedded.Tx) bool {
	for _, watch := range t.watches {
		if watch.Changed(tx) {
			return true
		}
	}
	return t.watchLost
}

func discardCmd(c *Call) error {
	if !c.session.multi.open {
		return Error("ERR DISCARD without MULTI")
	}
	c.session.multi.reset()
	c.OK()
	return nil
}

func watchCmd(c *Call) error {
	t := &c.session.multi
	if t.open {
		return Error("ERR WATCH inside MULTI is not allowed")
	}
	if t.watchSize+heldSize(c.Args[1:]) > maxHeldSize {
		return Error("ERR watched keys are longer than 64 MiB")
	}
	if t.watches == nil {
		t.watches = make(map[watchedKey]*embedded.Watch)
	}
	for _, key := range c.Args[1:] {
		if id := (watchedKey{c.DB, string(key)}); t.watches[id] == nil {
			t.watches[id] = c.Embedded().Watch(key)
			t.watchSize += len(key) + heldOverhead
		}
	}
	c.OK()
	return nil
}

func unwatchCmd(c *Call) error {
	if !c.nested { // EXEC drops them anyway, once it has let go of the locks
		c.session.multi.unwatch()
	}
	c.OK()
	return nil
}

func (t *transaction) unwatch() {
	for _, watch := range t.watches {
		watch.Close()
	}
	t.watches, t.watchSize, t.watchLost = nil, 0, false
}

// loseWatches drops the watches, and fails the EXEC that relied on them.
func (t *transaction) loseWatches() {
	lost := t.watchLost || len(t.watches) > 0
	t.unwatch()
	t.watchLost = lost
}

func (t *transaction) reset() {
	t.unwatch()
	*t = transaction{}
}

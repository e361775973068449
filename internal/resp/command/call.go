package command

import (
	"context"
	"errors"
	"log/slog"
	"unsafe"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/access"
	"github.com/penstock-gateway/penstock/internal/service/node"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/embedded"
)

// A Call is one use of a command. A connection reuses it, so a handler keeps
// neither the call nor its arguments.
type Call struct {
	*Reply

	// Args holds the name and then the arguments, in the number that the table
	// allows. No key among them is longer than [core.MaxKeySize].
	Args [][]byte

	Tx        backend.Tx
	Node      *node.Node
	Namespace string
	DB        int
	Command   *Command

	// State starts as nil and lasts from Prepare through every run.
	State any

	// Receipt is set by a NoTx command to what its reply depends on.
	Receipt backend.Receipt

	session *Session
	mark    int // where its reply starts
	keys    [][]byte
	options []string // seen by the parser
	nested  bool     // inside a transaction or script, where nothing waits
	budget  backend.WaitBudget
	turn    *policy.Turn // of a check that may wait
	locals  map[any]any

	unchanged bool // this run of a Write command has changed nothing
	starved   bool // it has waited in vain for room for its reply
}

// begin readies the call for cmd and finds its keys.
func (c *Call) begin(cmd *Command, args [][]byte) error {
	c.Command, c.Args, c.State, c.turn = cmd, args, nil, nil
	c.budget, c.unchanged, c.starved = backend.WaitBudget{}, false, false
	c.keys = cmd.Keys.appendKeys(c.keys[:0], args)
	if cmd.Prepare != nil {
		if err := cmd.Prepare(c); err != nil {
			return err
		}
	}
	for _, key := range c.keys {
		if len(key) > core.MaxKeySize {
			return errKeySize
		}
	}
	return nil
}

// Run runs the handler as a [backend.Op].
func (c *Call) Run(tx backend.Tx) error {
	c.Tx, c.unchanged = tx, false
	c.buf = c.buf[:c.mark]
	if err := c.Command.Run(c); err != nil {
		return err
	}
	if c.Full() {
		return ErrReplySize
	}
	return nil
}

// finish follows the run that stands, of a command that succeeded.
func (c *Call) finish() {
	if op, ok := c.State.(*policy.Op); ok {
		op.Record()
	}
}

// WithAllKeys runs part of a NoTx command as if it had the flag AllKeys.
func (c *Call) WithAllKeys(part func(*Call) error) error {
	if c.nested {
		return part(c)
	}
	receipt, err := c.session.embedded.UpdateAll(c.session.ctx, c.DB, backend.OpFunc(func(tx backend.Tx) error {
		c.Tx = tx
		return part(c)
	}))
	c.Receipt = receipt
	return err
}

// Context ends with the connection.
func (c *Call) Context() context.Context { return c.session.ctx }

// Logger returns the server's log.
func (c *Call) Logger() *slog.Logger { return c.session.host.Logger }

// Role returns the role of the connection's access key.
func (c *Call) Role() access.Role { return c.session.grant.Role }

// Space returns the connection's namespace, for a handler that has no Tx.
func (c *Call) Space() backend.Namespace { return c.session.space }

// Keys returns the keys that the command has declared.
func (c *Call) Keys() [][]byte { return c.keys }

// Nested reports whether a transaction or script made the call.
func (c *Call) Nested() bool { return c.nested }

// Remote returns the connection's namespace if the back end is a remote one, whose
// transactions have only what [backend.Tx] offers. Otherwise it returns nil.
func (c *Call) Remote() backend.Remote { return c.session.distant }

// Embedded returns the transaction of a command with the flag of that name.
func (c *Call) Embedded() *embedded.Tx { return c.Tx.(*embedded.Tx) }

// View returns arg as a string without copying it, for a callee that keeps nothing.
func View(arg []byte) string { return unsafe.String(unsafe.SliceData(arg), len(arg)) }

// Declare adds a key that the operation may touch. Only Prepare calls it, and
// the bytes must stay as they are until the call ends.
func (c *Call) Declare(key []byte) { c.keys = append(c.keys, key) }

// local returns the connection's own T, so that a hot handler can reuse buffers
// from call to call.
func local[T any](c *Call) *T {
	v, ok := c.locals[(*T)(nil)].(*T)
	if !ok {
		v = new(T)
		c.locals[(*T)(nil)] = v
	}
	return v
}

// WaitBudget returns the call's allowance for waiting. It is nil, and so never
// parks, inside a transaction or script.
func (c *Call) WaitBudget() *backend.WaitBudget {
	if c.nested {
		return nil
	}
	return &c.budget
}

// Owned answers an operation that takes a token: 1 if it worked, 0 if the token
// does not hold the key. It returns any other error.
func (c *Call) Owned(err error) error {
	if err != nil && !errors.Is(err, core.ErrNotOwner) && !errors.Is(err, core.ErrNothingToSettle) {
		return err
	}
	c.Bool(err == nil)
	return nil
}

// WrongArity is the error for a number of arguments that the table cannot rule
// out, such as an odd one where pairs are due.
func (c *Call) WrongArity() error { return c.Command.wrongArity() }

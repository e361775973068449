package command

import (
	"errors"
	"math"
	"time"
	"unsafe"

	"github.com/penstock-gateway/penstock/engine/core"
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

	// State starts as nil and lasts from Prepare through every run.
	State any

	session *Session
	cmd     *Command
	db      int
	mark    int             // where its reply starts
	receipt backend.Receipt // what a NoTx command's reply depends on
	keys    [][]byte
	options []string // seen by the parser
	nested  bool     // inside a transaction or script, where nothing waits
	budget  backend.WaitBudget
	locals  map[any]any
}

// begin readies the call for cmd and finds its keys.
func (c *Call) begin(cmd *Command, args [][]byte) error {
	c.cmd, c.Args, c.State = cmd, args, nil
	c.budget = backend.WaitBudget{}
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
	c.Tx = tx
	c.buf = c.buf[:c.mark]
	if err := c.checkKeys(); err != nil {
		return err
	}
	if err := c.cmd.Run(c); err != nil {
		return err
	}
	if c.Full() {
		return errReplySize
	}
	return nil
}

// finish follows the run that stands, of a command that succeeded.
func (c *Call) finish() {
	if op, ok := c.State.(*policy.Op); ok {
		op.Record()
	}
}

// withAllKeys runs part of a NoTx command as if it had the flag AllKeys.
func (c *Call) withAllKeys(part func(*Call) error) error {
	if c.nested {
		return part(c)
	}
	receipt, err := c.session.embedded.UpdateAll(c.session.ctx, c.db, backend.OpFunc(func(tx backend.Tx) error {
		c.Tx = tx
		return part(c)
	}))
	c.receipt = receipt
	return err
}

// inner returns a call for the commands of a transaction or script.
func (c *Call) inner(reply *Reply) *Call {
	return &Call{
		Reply: reply, Tx: c.Tx, Node: c.Node, Namespace: c.Namespace,
		session: c.session, db: c.db, nested: true, locals: c.locals,
	}
}

// runInner runs one command on an inner call. Its error becomes its reply.
func (c *Call) runInner(cmd *Command, args [][]byte) {
	c.mark = len(c.buf)
	err := c.begin(cmd, args)
	if err == nil {
		err = c.Run(c.Tx)
	}
	if err != nil {
		c.fail(c.mark, err)
		return
	}
	c.finish()
}

// Embedded returns the transaction of a command with the flag of that name.
func (c *Call) Embedded() *embedded.Tx { return c.Tx.(*embedded.Tx) }

// view returns arg as a string without copying it, for a callee that keeps nothing.
func view(arg []byte) string { return unsafe.String(unsafe.SliceData(arg), len(arg)) }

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

// never is a time that does not come.
const never = math.MaxInt64

// Block asks to run again when one of keys is written or the time reaches wake.
// If it reports true the handler returns nil, having changed nothing. If false,
// the timeout has passed or the call may not wait, and the handler answers that
// there is nothing. A timeout of zero has no end.
func (c *Call) Block(timeout time.Duration, wake int64, keys ...[]byte) bool {
	if timeout == 0 {
		timeout = core.MaxDuration
	}
	parked := false
	for _, key := range keys {
		parked = c.WaitBudget().Park(c.Tx, key, timeout, wake)
	}
	return parked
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

// deadline turns a user's time into the back end's, and reports whether it fits.
func (c *Call) deadline(n int64, form timeForm) (int64, bool) {
	if n > math.MaxInt64/form.unit || n < math.MinInt64/form.unit {
		return 0, false
	}
	base := c.Tx.Now()
	if form.absolute {
		base -= c.Tx.Wall()
	}
	at, ok := addInt(n*form.unit, base)
	return max(at, 1), ok // zero would mean never
}

// positiveDeadline is deadline for an argument that must be more than zero.
func (c *Call) positiveDeadline(arg []byte, form timeForm) (int64, error) {
	n, ok := parseInt(arg)
	if !ok {
		return 0, errNotInteger
	}
	at, ok := c.deadline(n, form)
	if !ok || n <= 0 {
		return 0, c.invalidExpiry()
	}
	return at, nil
}

func (c *Call) invalidExpiry() error {
	return errorf("ERR invalid expire time in '%s' command", c.cmd.wireName())
}

// WrongArity is the error for a number of arguments that the table cannot rule
// out, such as an odd one where pairs are due.
func (c *Call) WrongArity() error { return c.cmd.wrongArity() }

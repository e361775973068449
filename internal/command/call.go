package command

import (
	"errors"
	"math"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/backend"
)

// A Call is one use of a command. A connection reuses it, so a handler keeps
// neither the call nor its arguments.
type Call struct {
	*Reply

	// Args holds the name and then the arguments, in the number that the table
	// allows. No key among them is longer than [core.MaxKeySize].
	Args [][]byte

	Tx        backend.Tx
	Namespace string

	// State starts as nil and lasts from Prepare through every run.
	State any

	cmd      *Command
	keys     [][]byte
	options  []string // seen by the parser
	nested   bool     // inside a transaction or script, where nothing waits
	patience backend.Patience
	locals   map[any]any
}

// Declare adds a key that the operation may touch. Only Prepare calls it, and
// the bytes must stay as they are until the call ends.
func (c *Call) Declare(key []byte) { c.keys = append(c.keys, key) }

// local returns the connection's own T, so that a hot handler can reuse buffers
// from call to call.
func local[T any](c *Call) *T {
	v, ok := c.locals[(*T)(nil)].(*T)
	if !ok {
		if c.locals == nil {
			c.locals = make(map[any]any)
		}
		v = new(T)
		c.locals[(*T)(nil)] = v
	}
	return v
}

// Patience returns the call's allowance for waiting. It is nil, and so never
// parks, inside a transaction or script.
func (c *Call) Patience() *backend.Patience {
	if c.nested {
		return nil
	}
	return &c.patience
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
		parked = c.Patience().Park(c.Tx, key, timeout, wake)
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

func (c *Call) invalidExpiry() error {
	return errorf("ERR invalid expire time in '%s' command", c.cmd.wireName())
}

// WrongArity is the error for a number of arguments that the table cannot rule
// out, such as an odd one where pairs are due.
func (c *Call) WrongArity() error { return c.cmd.wrongArity() }

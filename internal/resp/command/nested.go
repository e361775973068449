package command

import (
	"strings"

	"github.com/penstock-gateway/penstock/internal/service/access"
)

// inner returns a call for the commands of a transaction or script.
func (c *Call) inner(reply *Reply) *Call {
	return &Call{
		Reply: reply, Tx: c.Tx, Node: c.Node, Namespace: c.Namespace,
		session: c.session, DB: c.DB, nested: true, locals: c.locals,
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

// ScriptCaller returns the function through which a script runs commands in the
// call's operation, each within step. A reply is valid until the next command.
func (c *Call) ScriptCaller(readOnly bool, step func(command func() (keys [][]byte, all bool))) func(args [][]byte, resp3 bool) []byte {
	inner := c.inner(new(Reply))
	return func(args [][]byte, resp3 bool) []byte {
		inner.buf, inner.resp3 = inner.buf[:0], resp3
		if cmd, err := c.session.scriptCommand(args, readOnly); err != nil {
			inner.fail(0, err)
		} else {
			step(func() ([][]byte, bool) {
				inner.runInner(cmd, args)
				return inner.keys, cmd.keepsToItsKeys()
			})
		}
		return inner.buf
	}
}

// keepsToItsKeys reports whether the command uses nothing of the store but the
// keys that it declares. Records also have their indexes.
func (c *Command) keepsToItsKeys() bool {
	scans := c.Flags&(Embedded|NoTx) == Embedded|NoTx
	return c.Flags&AllKeys == 0 && !scans && !strings.HasPrefix(c.Name, "IDEM")
}

// scriptCommand returns the command that a script calls, if it may.
func (s *Session) scriptCommand(args [][]byte, readOnly bool) (*Command, error) {
	cmd, err := s.host.table.find(args)
	switch {
	case err != nil:
		return nil, err
	case cmd.Flags&NoScript != 0:
		return nil, Error("ERR This Redis command is not allowed from script")
	case readOnly && cmd.Role != access.Read:
		return nil, Error("ERR Write commands are not allowed from read-only scripts.")
	}
	return cmd, s.permit(cmd, args)
}

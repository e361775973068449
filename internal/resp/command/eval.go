package command

import (
	"context"
	"time"

	"github.com/tidwall/redcon"

	"github.com/penstock-gateway/penstock/internal/resp/script"
	"github.com/penstock-gateway/penstock/internal/service/access"
)

// scriptTimeLimit is how long a script may hold up its namespace.
const scriptTimeLimit = 5 * time.Second

const (
	errScriptTime Error = "ERR the script was stopped after 5 seconds; its writes so far are kept"
	errNoScript   Error = "NOSCRIPT No matching script. Please use EVAL."
	errNoScripts  Error = "NOPERM this access key has not been granted scripts"
)

func scriptCommands() []Command {
	// A script is compiled before the keys are locked, hence NoTx.
	const flags = Embedded | NoTx | NoScript | Scripting
	const arguments = " numkeys [key...] [arg...]"
	keys := KeySpec{Find: countedKeys(2)}
	return []Command{
		{Name: "EVAL", Arity: -3, Flags: flags | Write, Keys: keys, Run: evalCmd(loadScript),
			Syntax: "script" + arguments, Summary: "Runs a Lua script as one step."},
		{Name: "EVALSHA", Arity: -3, Flags: flags | Write, Keys: keys, Run: evalCmd(findScript),
			Syntax: "sha1" + arguments, Summary: "Runs a script that was loaded or run before."},
		{Name: "EVAL_RO", Arity: -3, Flags: flags, Keys: keys, Run: evalCmd(loadScript),
			Syntax: "script" + arguments, Summary: "Runs a script that may only read."},
		{Name: "EVALSHA_RO", Arity: -3, Flags: flags, Keys: keys, Run: evalCmd(findScript),
			Syntax: "sha1" + arguments, Summary: "Runs a loaded script that may only read."},
		{Name: "SCRIPT LOAD", Arity: 3, Flags: flags, Run: scriptLoadCmd,
			Syntax: "script", Summary: "Compiles a script and answers its SHA-1."},
		{Name: "SCRIPT EXISTS", Arity: -3, Flags: flags, Run: scriptExistsCmd,
			Syntax: "sha1...", Summary: "Says which scripts are loaded."},
		{Name: "SCRIPT FLUSH", Arity: -2, Flags: flags, Role: access.Admin, Run: scriptFlushCmd,
			Syntax: "[ASYNC | SYNC]", Summary: "Forgets the namespace's scripts."},
	}
}

// library returns the scripts of the call's namespace.
func (c *Call) library() *script.Library {
	libraries := &c.session.host.libraries
	library, ok := libraries.Load(c.Namespace)
	if !ok {
		library, _ = libraries.LoadOrStore(c.Namespace, new(script.Library))
	}
	return library.(*script.Library)
}

func loadScript(c *Call) (*script.Script, error) { return c.library().Load(c.Args[1]) }

func findScript(c *Call) (*script.Script, error) {
	if s := c.library().Find(view(c.Args[1])); s != nil {
		return s, nil
	}
	return nil, errNoScript
}

func evalCmd(obtain func(*Call) (*script.Script, error)) func(*Call) error {
	return func(c *Call) error {
		keys, ok := parseInt(c.Args[2])
		switch {
		case !ok:
			return errNotInteger
		case keys < 0:
			return Error("ERR Number of keys can't be negative")
		case keys > int64(len(c.Args[3:])):
			return Error("ERR Number of keys can't be greater than number of args")
		}
		s, err := obtain(c)
		if err != nil {
			return err
		}
		return c.withAllKeys(func(c *Call) error { return runScript(c, s, int(keys)) })
	}
}

func runScript(c *Call, s *script.Script, keys int) error {
	ctx, cancel := context.WithTimeoutCause(c.session.ctx, scriptTimeLimit, errScriptTime)
	defer cancel()
	defer c.Embedded().Select(c.db) // a script's SELECT ends with it
	c.Embedded().KeepWhole()

	inner := c.inner(new(Reply))
	readOnly := s.ReadOnly || c.cmd.Flags&Write == 0
	return c.library().Run(ctx, s, script.Run{
		Keys:   c.Args[3 : 3+keys],
		Args:   c.Args[3+keys:],
		Result: scriptResult{c.Reply},
		Logger: c.session.host.Logger,
		Call: func(args [][]byte, resp3 bool) []byte {
			inner.buf, inner.resp3 = inner.buf[:0], resp3
			if cmd, err := c.session.scriptCommand(args, readOnly); err != nil {
				inner.fail(0, err)
			} else {
				inner.runInner(cmd, args)
			}
			return inner.buf
		},
	})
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

// A scriptResult adds the replies that only a script makes.
type scriptResult struct{ *Reply }

func (r scriptResult) Failure(text string) {
	if !r.Full() {
		r.buf = redcon.AppendError(r.buf, text)
	}
}

func (r scriptResult) Boolean(b bool) {
	if b {
		r.either(":1\r\n", "#t\r\n")
	} else {
		r.either(":0\r\n", "#f\r\n")
	}
}

func scriptLoadCmd(c *Call) error {
	s, err := c.library().Load(c.Args[2])
	if err != nil {
		return err
	}
	c.Text(s.SHA)
	return nil
}

func scriptExistsCmd(c *Call) error {
	c.Array(len(c.Args[2:]))
	for _, sha := range c.Args[2:] {
		c.Bool(c.library().Find(view(sha)) != nil)
	}
	return nil
}

func scriptFlushCmd(c *Call) error {
	p := c.Parse(2)
	if err := p.flushMode(); err != nil {
		return err
	}
	c.library().Flush()
	c.OK()
	return nil
}

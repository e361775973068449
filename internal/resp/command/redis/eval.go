package redis

import (
	"context"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/internal/resp/command"
	"github.com/penstock-gateway/penstock/internal/resp/script"
	"github.com/penstock-gateway/penstock/internal/service/access"
)

// scriptTimeLimit is how long a script may hold up its keys.
const scriptTimeLimit = 5 * time.Second

const (
	errScriptTime command.Error = "ERR the script was stopped after 5 seconds; its writes so far are kept"
	errNoScript   command.Error = "NOSCRIPT No matching script. Please use EVAL."
)

func scriptCommands() []command.Command {
	// A script is compiled before the keys are locked, hence NoTx.
	const flags = command.Embedded | command.NoTx | command.NoScript | command.Scripting
	const arguments = " numkeys [key...] [arg...]"
	keys := command.KeySpec{Find: countedKeys(2)}
	l := new(libraries)
	return []command.Command{
		{Name: "EVAL", Arity: -3, Flags: flags | command.Write, Keys: keys, Run: l.evalCmd(l.loadScript),
			Syntax: "script" + arguments, Summary: "Runs a Lua script as one step."},
		{Name: "EVALSHA", Arity: -3, Flags: flags | command.Write, Keys: keys, Run: l.evalCmd(l.findScript),
			Syntax: "sha1" + arguments, Summary: "Runs a script that was loaded or run before."},
		{Name: "EVAL_RO", Arity: -3, Flags: flags, Keys: keys, Run: l.evalCmd(l.loadScript),
			Syntax: "script" + arguments, Summary: "Runs a script that may only read."},
		{Name: "EVALSHA_RO", Arity: -3, Flags: flags, Keys: keys, Run: l.evalCmd(l.findScript),
			Syntax: "sha1" + arguments, Summary: "Runs a loaded script that may only read."},
		{Name: "SCRIPT LOAD", Arity: 3, Flags: flags, Run: l.scriptLoadCmd,
			Syntax: "script", Summary: "Compiles a script and answers its SHA-1."},
		{Name: "SCRIPT EXISTS", Arity: -3, Flags: flags, Run: l.scriptExistsCmd,
			Syntax: "sha1...", Summary: "Says which scripts are loaded."},
		{Name: "SCRIPT FLUSH", Arity: -2, Flags: flags, Role: access.Admin, Run: l.scriptFlushCmd,
			Syntax: "[ASYNC | SYNC]", Summary: "Forgets the namespace's scripts."},
	}
}

// libraries holds the scripts of one server, a *script.Library for each namespace.
type libraries struct{ byNamespace sync.Map }

func (l *libraries) of(c *command.Call) *script.Library {
	library, ok := l.byNamespace.Load(c.Namespace)
	if !ok {
		library, _ = l.byNamespace.LoadOrStore(c.Namespace, new(script.Library))
	}
	return library.(*script.Library)
}

func (l *libraries) loadScript(c *command.Call) (*script.Script, error) {
	return l.of(c).Load(c.Args[1])
}

func (l *libraries) findScript(c *command.Call) (*script.Script, error) {
	if s := l.of(c).Find(command.View(c.Args[1])); s != nil {
		return s, nil
	}
	return nil, errNoScript
}

func (l *libraries) evalCmd(obtain func(*command.Call) (*script.Script, error)) func(*command.Call) error {
	return func(c *command.Call) error {
		keys, ok := command.ParseInt(c.Args[2])
		switch {
		case !ok:
			return command.ErrNotInteger
		case keys < 0:
			return command.Error("ERR Number of keys can't be negative")
		case keys > int64(len(c.Args[3:])):
			return command.Error("ERR Number of keys can't be greater than number of args")
		}
		s, err := obtain(c)
		if err != nil {
			return err
		}
		return c.WithAllKeys(func(c *command.Call) error { return l.runScript(c, s, int(keys)) })
	}
}

func (l *libraries) runScript(c *command.Call, s *script.Script, keys int) error {
	ctx, cancel := context.WithTimeoutCause(c.Context(), scriptTimeLimit, errScriptTime)
	defer cancel()
	defer c.Embedded().Select(c.DB) // a script's SELECT ends with it
	c.Embedded().KeepWhole()

	step := func(command func() ([][]byte, bool)) { command() }
	if !c.Nested() { // the keys of a transaction's other commands are not known
		aside := c.Embedded().StepAside()
		defer aside.End()
		step = aside.Do
	}
	readOnly := s.ReadOnly || c.Command.Flags&command.Write == 0
	return l.of(c).Run(ctx, s, script.Run{
		Keys:   c.Args[3 : 3+keys],
		Args:   c.Args[3+keys:],
		Result: c.Reply,
		Logger: c.Logger(),
		Call:   c.ScriptCaller(readOnly, step),
	})
}

func (l *libraries) scriptLoadCmd(c *command.Call) error {
	s, err := l.of(c).Load(c.Args[2])
	if err != nil {
		return err
	}
	c.Text(s.SHA)
	return nil
}

func (l *libraries) scriptExistsCmd(c *command.Call) error {
	c.Array(len(c.Args[2:]))
	for _, sha := range c.Args[2:] {
		c.Bool(l.of(c).Find(command.View(sha)) != nil)
	}
	return nil
}

func (l *libraries) scriptFlushCmd(c *command.Call) error {
	p := c.Parse(2)
	_ = p.Word("ASYNC") || p.Word("SYNC")
	if err := p.End(); err != nil {
		return err
	}
	l.of(c).Flush()
	c.OK()
	return nil
}

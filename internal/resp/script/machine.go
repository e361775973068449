package script

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"

	lua "github.com/yuin/gopher-lua"
)

func init() {
	// Gopher-lua allocates every slot up to an integer key below this, which by
	// default makes t[20261225] = true cost over 300 MB. Only a global sets it.
	lua.MaxArrayIndex = 1 << 21
}

// A Run is what one run of a script is given.
type Run struct {
	Keys, Args [][]byte

	// Call runs a command and returns its reply in RESP2 or RESP3, which needs
	// to last only until the next call.
	Call func(args [][]byte, resp3 bool) []byte

	Result Writer
	Logger *slog.Logger // for redis.log
}

// A machine is an interpreter that serves one run after another.
type machine struct {
	state   *lua.LState
	globals *lua.LTable   // the real ones, which hold KEYS and ARGV
	env     *lua.LTable   // what a script sees of them
	views   []*lua.LTable // env and the other read-only tables
	null    lua.LValue    // cjson.null

	// These belong to the current run.
	run    Run
	resp3  bool // redis.setresp(3) was called
	source rand.PCG
}

// Run runs s and writes its result. If it returns an error, the caller drops
// whatever was written. When ctx ends it stops with the context's cause.
func (l *Library) Run(ctx context.Context, s *Script, run Run) error {
	m, ok := l.idle.Get().(*machine)
	if !ok {
		m = newMachine()
	}
	err := m.execute(ctx, s, run)
	if err == nil && m.pristine() {
		l.idle.Put(m)
	}
	return err
}

func newMachine() *machine {
	m := &machine{state: lua.NewState(lua.Options{
		SkipOpenLibs:     true,
		CallStackSize:    1024,
		RegistrySize:     1 << 10,
		RegistryGrowStep: 4 << 10,
		RegistryMaxSize:  64 << 10,
	})}
	m.openLibraries()
	return m
}

func (m *machine) execute(ctx context.Context, s *Script, run Run) error {
	state := m.state
	m.run, m.resp3 = run, false
	m.source.Seed(rand.Uint64(), rand.Uint64())
	m.globals.RawSetString("KEYS", m.list(run.Keys))
	m.globals.RawSetString("ARGV", m.list(run.Args))
	state.SetContext(ctx)
	defer func() {
		state.RemoveContext()
		state.SetTop(0)
		m.globals.RawSetString("KEYS", lua.LNil)
		m.globals.RawSetString("ARGV", lua.LNil)
		m.run = Run{}
	}()

	main := state.NewFunctionFromProto(s.proto)
	main.Env = m.env
	state.Push(main)
	err := state.PCall(0, 1, nil)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return Error(fmt.Sprintf("%.4096s script: %s", failureText(err), s.SHA))
	}
	return m.write(state.Get(-1), 0)
}

func failureText(err error) string {
	failure, ok := errors.AsType[*lua.ApiError](err)
	if !ok {
		return "ERR " + err.Error()
	}
	if text, ok := errorField(failure.Object); ok {
		return text
	}
	return "ERR " + failure.Object.String()
}

func (m *machine) list(items [][]byte) *lua.LTable {
	t := m.state.CreateTable(len(items), 0)
	for _, item := range items {
		t.Append(lua.LString(item))
	}
	return t
}

// pristine reports whether the last script left the shared tables alone. It
// cannot assign to them, but rawset and table.insert go around that.
func (m *machine) pristine() bool {
	for _, view := range m.views {
		if key, _ := view.Next(lua.LNil); key != lua.LNil {
			return false
		}
	}
	return true
}

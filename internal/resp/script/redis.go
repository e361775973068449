package script

import (
	"log/slog"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// maxCommandSize bounds the arguments of one redis.call, as on the wire.
const maxCommandSize = 64 << 20

func (m *machine) redisLibrary() *lua.LTable {
	t := m.library(nil, "", functions{
		"call":         m.call,
		"pcall":        func(state *lua.LState) int { return result(state, m.command()) },
		"error_reply":  m.errorReply,
		"status_reply": func(state *lua.LState) int { return result(state, m.wrap("ok", lua.LString(checkText(state, 1)))) },
		"sha1hex":      func(state *lua.LState) int { return result(state, lua.LString(digest([]byte(checkText(state, 1))))) },
		"setresp":      m.setRESP,
		"log":          m.log,

		// Effects are what is journalled, always, so these have nothing to change.
		"replicate_commands": func(state *lua.LState) int { return result(state, lua.LTrue) },
		"set_repl":           func(*lua.LState) int { return 0 },
	})
	for name, n := range map[string]lua.LNumber{
		"LOG_DEBUG": 0, "LOG_VERBOSE": 1, "LOG_NOTICE": 2, "LOG_WARNING": 3,
		"REPL_NONE": 0, "REPL_AOF": 1, "REPL_SLAVE": 2, "REPL_REPLICA": 2, "REPL_ALL": 3,
		"REDIS_VERSION_NUM": 0x070200,
	} {
		t.RawSetString(name, n)
	}
	t.RawSetString("REDIS_VERSION", lua.LString("7.2.0"))
	return t
}

// wrap returns a table such as {ok = v}, which is how Lua holds the replies that
// it has no type for.
func (m *machine) wrap(field string, v lua.LValue) *lua.LTable {
	t := m.state.CreateTable(0, 1)
	t.RawSetString(field, v)
	return t
}

func errorField(v lua.LValue) (string, bool) {
	t, ok := v.(*lua.LTable)
	if !ok {
		return "", false
	}
	text, ok := t.RawGetString("err").(lua.LString)
	return string(text), ok
}

func (m *machine) call(state *lua.LState) int {
	reply := m.command()
	if _, failed := errorField(reply); failed {
		state.Error(reply, 0)
	}
	return result(state, reply)
}

// command runs the command that is on the stack.
func (m *machine) command() lua.LValue {
	refuse := func(text lua.LString) lua.LValue { return m.wrap("err", text) }
	args, size := make([][]byte, m.state.GetTop()), 0
	if len(args) == 0 {
		return refuse("ERR Please specify at least one argument for this redis lib call")
	}
	for i := range args {
		switch v := m.state.Get(i + 1).(type) {
		case lua.LString:
			args[i] = []byte(v)
		case lua.LNumber:
			args[i] = numberArgument(float64(v))
		default:
			return refuse("ERR Lua redis lib command arguments must be strings or integers")
		}
		if size += len(args[i]); size > maxCommandSize {
			return refuse("ERR command is longer than 64 MiB")
		}
	}
	reply := replyReader{m, m.run.Call(args, m.resp3)}
	return reply.value()
}

// numberArgument keeps every digit, unlike tostring.
func numberArgument(f float64) []byte {
	if f == math.Trunc(f) && math.Abs(f) < 1<<63 {
		return strconv.AppendInt(nil, int64(f), 10)
	}
	return strconv.AppendFloat(nil, f, 'g', -1, 64)
}

func (m *machine) errorReply(state *lua.LState) int {
	text := strings.TrimPrefix(checkText(state, 1), "-")
	if !strings.Contains(text, " ") {
		text = "ERR " + text
	}
	return result(state, m.wrap("err", lua.LString(text)))
}

func (m *machine) setRESP(state *lua.LState) int {
	version := state.CheckNumber(1)
	if version != 2 && version != 3 {
		state.RaiseError("RESP version must be 2 or 3.")
	}
	m.resp3 = version == 3
	return 0
}

func (m *machine) log(state *lua.LState) int {
	const maxLogged = 4 << 10
	levels := []slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}
	level := optInt(state, 1, -1)
	if level < 0 || level >= len(levels) {
		state.RaiseError("Invalid log level.")
	}
	text := checkText(state, 2)
	for n := 3; n <= state.GetTop() && len(text) < maxLogged; n++ {
		text += " " + checkText(state, n)
	}
	m.run.Logger.Log(state.Context(), levels[level], "message from a script", "text", text[:min(len(text), maxLogged)])
	return 0
}

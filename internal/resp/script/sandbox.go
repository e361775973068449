package script

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

type functions = map[string]lua.LGFunction

// openLibraries builds the globals from a list of what is allowed, so that
// nothing a later gopher-lua adds is exposed by accident.
func (m *machine) openLibraries() {
	state := m.state
	for _, open := range []lua.LGFunction{lua.OpenBase, lua.OpenTable, lua.OpenString, lua.OpenMath} {
		state.Push(state.NewFunction(open))
		state.Call(0, 0)
	}
	stock := func(name string) lua.LValue { return state.GetGlobal(name) }
	m.null = state.NewUserData()

	m.globals = m.library(stock("_G"),
		"_VERSION assert error getmetatable ipairs next pairs rawequal rawget rawset select type unpack xpcall",
		functions{
			"tostring": toString, "tonumber": toNumber, "pcall": protectedCall,
			"setmetatable": setMetatable, concatName: concat,
		})
	numbers := m.library(stock("math"),
		"abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp ldexp log log10 max min mod modf pi pow rad sin sinh sqrt tan tanh",
		functions{"random": m.random, "randomseed": m.randomSeed})
	numbers.RawSetString("huge", lua.LNumber(math.Inf(1)))
	texts := m.library(stock("string"), "byte char len reverse sub", stringFunctions())
	json := m.library(nil, "", functions{"encode": m.encodeJSON, "decode": m.decodeJSON})
	json.RawSetString("null", m.null)

	for name, library := range map[string]*lua.LTable{
		"math":   numbers,
		"string": texts,
		"table":  m.library(stock("table"), "getn insert maxn remove sort", functions{"concat": tableConcat}),
		"bit":    m.library(nil, "", bitFunctions()),
		"cjson":  json,
		"redis":  m.redisLibrary(),
	} {
		m.globals.RawSetString(name, m.readOnly(library))
	}
	m.globals.RawSetString("ruvio", m.globals.RawGetString("redis"))
	state.SetMetatable(lua.LString(""), m.hiddenMetatable(texts))

	state.SetMetatable(m.globals, m.hiddenMetatable(state.NewFunction(func(state *lua.LState) int {
		state.RaiseError("Script attempted to access nonexistent global variable '%.128s'", state.Get(2).String())
		return 0
	})))
	m.env = m.readOnly(m.globals)
	m.globals.RawSetString("_G", m.env)
}

// library makes a table of the named members of stock, and of own.
func (m *machine) library(stock lua.LValue, names string, own functions) *lua.LTable {
	t := m.state.NewTable()
	for name := range strings.FieldsSeq(names) {
		t.RawSetString(name, m.state.GetField(stock, name))
	}
	return m.state.SetFuncs(t, own)
}

// readOnly returns an empty table through which t can be read.
func (m *machine) readOnly(t *lua.LTable) *lua.LTable {
	meta := m.hiddenMetatable(t)
	meta.RawSetString("__newindex", m.state.NewFunction(func(state *lua.LState) int {
		state.RaiseError("Attempt to modify a readonly table")
		return 0
	}))
	view := m.state.NewTable()
	view.Metatable = meta
	m.views = append(m.views, view)
	return view
}

// hiddenMetatable makes a metatable that scripts can neither get nor replace.
func (m *machine) hiddenMetatable(index lua.LValue) *lua.LTable {
	meta := m.state.NewTable()
	meta.RawSetString("__index", index)
	meta.RawSetString("__metatable", lua.LFalse)
	return meta
}

func result(state *lua.LState, v lua.LValue) int {
	state.Push(v)
	return 1
}

// setMetatable takes only tables. Gopher-lua's would also set the metatable that
// all numbers or all functions share.
func setMetatable(state *lua.LState) int {
	t := state.CheckTable(1)
	state.CheckTypes(2, lua.LTNil, lua.LTTable)
	if state.GetMetaField(t, "__metatable") != lua.LNil {
		state.RaiseError("cannot change a protected metatable")
	}
	t.Metatable = state.Get(2)
	return result(state, t)
}

// protectedCall is pcall as Redis has it: the error of a command arrives as text.
func protectedCall(state *lua.LState) int {
	state.CheckAny(1)
	err := state.PCall(state.GetTop()-1, lua.MultRet, nil)
	if err == nil {
		state.Insert(lua.LTrue, 1)
		return state.GetTop()
	}
	failure := err.(*lua.ApiError).Object //nolint:errorlint // PCall returns nothing else
	if text, ok := errorField(failure); ok {
		failure = lua.LString(text)
	}
	state.Push(lua.LFalse)
	state.Push(failure)
	return 2
}

// toString writes numbers with 14 digits, as Lua 5.1 does.
func toString(state *lua.LState) int {
	v := state.CheckAny(1)
	if text, ok := asText(v); ok {
		return result(state, lua.LString(text))
	}
	return result(state, state.ToStringMeta(v))
}

// toNumber replaces gopher-lua's, which refuses an exponent without a point.
func toNumber(state *lua.LState) int {
	v, base := state.CheckAny(1), state.OptInt(2, 10)
	if n, ok := v.(lua.LNumber); ok && base == 10 {
		return result(state, n)
	}
	text, _ := asText(v)
	text = strings.TrimSpace(text)
	if digits, ok := strings.CutPrefix(strings.ToLower(text), "0x"); ok && (base == 10 || base == 16) {
		text, base = digits, 16
	}
	if base != 10 {
		if n, err := strconv.ParseUint(text, base, 64); err == nil {
			return result(state, lua.LNumber(n))
		}
	} else if f, err := strconv.ParseFloat(text, 64); (err == nil || math.IsInf(f, 0)) && !strings.Contains(text, "_") {
		return result(state, lua.LNumber(f))
	}
	return result(state, lua.LNil)
}

// random draws from the run's own source, so that no script seeds another's.
func (m *machine) random(state *lua.LState) int {
	f := rand.New(&m.source).Float64()
	if state.GetTop() == 0 {
		return result(state, lua.LNumber(f))
	}
	low, high := 1.0, math.Trunc(float64(state.CheckNumber(1)))
	if state.GetTop() > 1 {
		low, high = high, math.Trunc(float64(state.CheckNumber(2)))
	}
	if high < low {
		state.ArgError(state.GetTop(), "interval is empty")
	}
	return result(state, lua.LNumber(low+math.Floor(f*(high-low+1))))
}

func (m *machine) randomSeed(state *lua.LState) int {
	m.source.Seed(math.Float64bits(float64(state.CheckNumber(1))), 0)
	return 0
}

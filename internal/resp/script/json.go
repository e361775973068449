package script

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/tidwall/gjson"
	lua "github.com/yuin/gopher-lua"
)

// maxNesting bounds JSON and the result of a script. It also ends cycles.
const maxNesting = 128

// decodeJSON checks with encoding/json, which bounds its depth, and reads with
// gjson, which keeps the order of members and bytes that are not UTF-8.
func (m *machine) decodeJSON(state *lua.LState) int {
	text := checkText(state, 1)
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		state.RaiseError("cjson.decode: %s", err)
	}
	return result(state, m.fromJSON(gjson.Parse(text), 0))
}

func (m *machine) fromJSON(v gjson.Result, depth int) lua.LValue {
	switch v.Type {
	case gjson.Null:
		return m.null
	case gjson.True, gjson.False:
		return lua.LBool(v.Bool())
	case gjson.Number:
		return lua.LNumber(v.Num)
	case gjson.String:
		return lua.LString(v.Str)
	}
	if depth == maxNesting {
		m.state.RaiseError("cjson.decode: nested more than %d deep", maxNesting)
	}
	t, isArray := m.state.CreateTable(0, 0), v.IsArray()
	v.ForEach(func(name, member gjson.Result) bool {
		if isArray {
			t.Append(m.fromJSON(member, depth+1))
		} else {
			t.RawSetString(name.Str, m.fromJSON(member, depth+1))
		}
		return true
	})
	return t
}

func (m *machine) encodeJSON(state *lua.LState) int {
	b := builder{state: state}
	m.toJSON(&b, state.CheckAny(1), 0)
	return result(state, b.value())
}

func (m *machine) toJSON(b *builder, v lua.LValue, depth int) {
	switch v := v.(type) {
	case lua.LBool:
		b.add(v.String())
	case lua.LString:
		b.addQuoted(string(v))
	case lua.LNumber:
		if math.IsInf(float64(v), 0) || math.IsNaN(float64(v)) {
			m.state.RaiseError("Cannot serialise number: must not be NaN or Inf")
		}
		text, _ := asText(v)
		b.add(text)
	case *lua.LTable:
		if depth == maxNesting {
			m.state.RaiseError("Cannot serialise, excessive nesting (%d)", depth+1)
		}
		if length := m.arrayLength(v); length > 0 {
			m.toArray(b, v, length, depth+1)
		} else {
			m.toObject(b, v, depth+1)
		}
	default:
		if v != lua.LNil && v != m.null {
			m.state.RaiseError("Cannot serialise %s: type not supported", v.Type())
		}
		b.add("null")
	}
}

// arrayLength returns the greatest key of t if all are positive integers, else 0.
func (m *machine) arrayLength(t *lua.LTable) int {
	var greatest, count float64
	for key, _ := t.Next(lua.LNil); key != lua.LNil; key, _ = t.Next(key) {
		n, _ := key.(lua.LNumber)
		if n < 1 || float64(n) != math.Trunc(float64(n)) {
			return 0
		}
		greatest, count = max(greatest, float64(n)), count+1
	}
	if greatest > 10 && greatest > 2*count {
		m.state.RaiseError("Cannot serialise table: excessively sparse array")
	}
	return int(greatest)
}

func (m *machine) toArray(b *builder, t *lua.LTable, length, depth int) {
	b.add("[")
	for i := 1; i <= length; i++ {
		if i > 1 {
			b.add(",")
		}
		m.toJSON(b, t.RawGet(lua.LNumber(i)), depth)
	}
	b.add("]")
}

func (m *machine) toObject(b *builder, t *lua.LTable, depth int) {
	b.add("{")
	separator := ""
	for key, v := t.Next(lua.LNil); key != lua.LNil; key, v = t.Next(key) {
		name, ok := asText(key)
		if !ok {
			m.state.RaiseError("Cannot serialise %s: table key must be a number or string", key.Type())
		}
		b.add(separator)
		b.addQuoted(name)
		b.add(":")
		m.toJSON(b, v, depth)
		separator = ","
	}
	b.add("}")
}

// addQuoted adds a JSON string as cjson writes it, with bytes past ASCII as they are.
func (b *builder) addQuoted(s string) {
	b.add(`"`)
	checkSize(b.state, b.text.Len()+len(s))
	for i := range len(s) {
		if short := strings.IndexByte("\"\\/\b\f\n\r\t", s[i]); short >= 0 {
			b.add(`\`)
			b.add(`"\/bfnrt`[short : short+1])
		} else if s[i] < ' ' || s[i] == 0x7f {
			b.add(fmt.Sprintf(`\u%04x`, s[i]))
		} else {
			b.add(s[i : i+1])
		}
	}
	b.add(`"`)
}

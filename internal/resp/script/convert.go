package script

import (
	"bytes"
	"math"
	"strconv"

	lua "github.com/yuin/gopher-lua"
)

// A replyReader turns a command's reply into Lua values. The bytes are our own,
// so they are well formed.
type replyReader struct {
	m    *machine
	rest []byte
}

func (r *replyReader) value() lua.LValue {
	line, rest, _ := bytes.Cut(r.rest, []byte("\r\n"))
	r.rest = rest
	kind, text := line[0], line[1:]
	switch kind {
	case '+':
		return r.m.wrap("ok", lua.LString(text))
	case '-':
		return r.m.wrap("err", lua.LString(text))
	case '_':
		return lua.LNil
	case ',':
		f, _ := strconv.ParseFloat(string(text), 64)
		return r.m.wrap("double", lua.LNumber(f))
	}
	n, _ := strconv.ParseInt(string(text), 10, 64)
	switch {
	case kind == ':':
		return lua.LNumber(n)
	case n < 0:
		return lua.LFalse
	case kind == '$':
		r.rest = rest[n+2:]
		return lua.LString(rest[:n])
	}
	return r.aggregate(kind, int(n))
}

func (r *replyReader) aggregate(kind byte, n int) lua.LValue {
	if kind == '*' {
		t := r.m.state.CreateTable(n, 0)
		for i := range n {
			t.RawSetInt(i+1, r.value())
		}
		return t
	}
	t := r.m.state.CreateTable(0, n)
	if kind == '~' {
		for range n {
			t.RawSet(r.value(), lua.LTrue)
		}
		return r.m.wrap("set", t)
	}
	for range n {
		t.RawSet(r.value(), r.value())
	}
	return r.m.wrap("map", t)
}

// A Writer takes the result of a script, in the caller's protocol.
type Writer interface {
	Null()
	Int(n int64)
	Boolean(b bool)
	Float(f float64)
	Text(s string)
	Status(s string)
	Failure(s string)
	Array(n int)
	Map(n int)
	Set(n int)

	// Full reports whether the reply has become too long to send.
	Full() bool
}

func (m *machine) write(v lua.LValue, depth int) error {
	w := m.run.Result
	switch v := v.(type) {
	case lua.LString:
		w.Text(string(v))
	case lua.LNumber:
		if math.Abs(float64(v)) < 1<<63 {
			w.Int(int64(v))
		} else {
			w.Int(math.MinInt64) // what the conversion gives in Redis on x86-64
		}
	case lua.LBool:
		switch {
		case m.resp3:
			w.Boolean(bool(v))
		case bool(v):
			w.Int(1)
		default:
			w.Null()
		}
	case *lua.LTable:
		return m.writeTable(v, depth+1)
	default:
		w.Null()
	}
	return nil
}

func (m *machine) writeTable(t *lua.LTable, depth int) error {
	w := m.run.Result
	if depth > maxNesting || w.Full() {
		return Error("ERR the script's result is nested too deep or too long")
	}
	var elements []lua.LValue
	if text, ok := errorField(t); ok {
		w.Failure(text)
	} else if text, ok := t.RawGetString("ok").(lua.LString); ok {
		w.Status(string(text))
	} else if f, ok := t.RawGetString("double").(lua.LNumber); ok {
		w.Float(float64(f))
	} else if pairs, ok := t.RawGetString("map").(*lua.LTable); ok {
		for key, v := pairs.Next(lua.LNil); key != lua.LNil; key, v = pairs.Next(key) {
			elements = append(elements, key, v)
		}
		w.Map(len(elements) / 2)
	} else if members, ok := t.RawGetString("set").(*lua.LTable); ok {
		for key, _ := members.Next(lua.LNil); key != lua.LNil; key, _ = members.Next(key) {
			elements = append(elements, key)
		}
		w.Set(len(elements))
	} else {
		for i := 1; t.RawGetInt(i) != lua.LNil; i++ {
			elements = append(elements, t.RawGetInt(i))
		}
		w.Array(len(elements))
	}
	for _, element := range elements {
		if err := m.write(element, depth); err != nil {
			return err
		}
	}
	return nil
}

package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// searchArguments reads the text, pattern and starting position of find and match.
func searchArguments(state *lua.LState) (m *matcher, pattern string, from int) {
	m = &matcher{state: state, text: checkText(state, 1)}
	if from = optInt(state, 3, 1); from < 0 {
		from += len(m.text) + 1
	}
	return m, checkText(state, 2), min(max(from-1, 0), len(m.text))
}

func find(state *lua.LState) int {
	m, pattern, from := searchArguments(state)
	start, end := noMatch, noMatch
	if state.ToBool(4) || !strings.ContainsAny(pattern, "^$*+?.([%-") {
		if i := strings.Index(m.text[from:], pattern); i >= 0 {
			start, end = from+i, from+i+len(pattern)
		}
	} else {
		pattern, anchored := strings.CutPrefix(pattern, "^")
		start, end = m.search(pattern, from, anchored)
	}
	if start == noMatch {
		return result(state, lua.LNil)
	}
	state.Push(lua.LNumber(start + 1))
	state.Push(lua.LNumber(end))
	if len(m.captures) == 0 {
		return 2
	}
	return 2 + m.pushCaptures(start, end)
}

func match(state *lua.LState) int {
	m, pattern, from := searchArguments(state)
	pattern, anchored := strings.CutPrefix(pattern, "^")
	start, end := m.search(pattern, from, anchored)
	if start == noMatch {
		return result(state, lua.LNil)
	}
	return m.pushCaptures(start, end)
}

func gmatch(state *lua.LState) int {
	m := &matcher{state: state, text: checkText(state, 1)}
	pattern, from := checkText(state, 2), 0
	return result(state, state.NewFunction(func(*lua.LState) int {
		start, end := m.search(pattern, from, false)
		if start == noMatch {
			return 0
		}
		from = max(end, start+1)
		return m.pushCaptures(start, end)
	}))
}

func gsub(state *lua.LState) int {
	m := &matcher{state: state, text: checkText(state, 1)}
	pattern, anchored := strings.CutPrefix(checkText(state, 2), "^")
	state.CheckTypes(3, lua.LTString, lua.LTNumber, lua.LTTable, lua.LTFunction)
	most := optInt(state, 4, len(m.text)+1)
	if anchored {
		most = min(most, 1)
	}
	b := builder{state: state}
	count, copied := 0, 0
	for from := 0; count < most; count++ {
		start, end := m.search(pattern, from, anchored)
		if start == noMatch {
			break
		}
		b.add(m.text[copied:start])
		m.replace(&b, state.Get(3), start, end)
		copied, from = end, max(end, start+1)
		m.spend(1)
	}
	b.add(m.text[copied:])
	state.Push(b.value())
	state.Push(lua.LNumber(count))
	return 2
}

// replace adds what gsub puts in place of one match.
func (m *matcher) replace(b *builder, with lua.LValue, start, end int) {
	var v lua.LValue
	switch with.Type() {
	case lua.LTTable:
		v = m.state.GetTable(with, m.capture(0, start, end))
	case lua.LTFunction:
		m.state.Push(with)
		m.state.Call(m.pushCaptures(start, end), 1)
		v = m.state.Get(-1)
		m.state.Pop(1)
	default:
		template, _ := asText(with)
		m.expand(b, template, start, end)
		return
	}
	text, ok := asText(v)
	switch {
	case lua.LVIsFalse(v):
		text = m.text[start:end]
	case !ok:
		m.state.RaiseError("invalid replacement value (a %s)", v.Type())
	}
	b.add(text)
}

func (m *matcher) expand(b *builder, template string, start, end int) {
	m.spend(len(template))
	for {
		literal, rest, _ := strings.Cut(template, "%")
		b.add(literal)
		switch {
		case rest == "":
			return
		case rest[0] == '0':
			b.add(m.text[start:end])
		case isDigit(rest[0]):
			text, _ := asText(m.capture(int(rest[0]-'1'), start, end))
			b.add(text)
		default:
			b.add(rest[:1])
		}
		template = rest[1:]
	}
}

// capture returns capture i of a match. A pattern with none captures the whole.
func (m *matcher) capture(i, start, end int) lua.LValue {
	switch {
	case i == 0 && len(m.captures) == 0:
		return lua.LString(m.text[start:end])
	case i < len(m.captures) && m.captures[i].end == positionOnly:
		return lua.LNumber(m.captures[i].start + 1)
	}
	return lua.LString(m.capturedText(i))
}

func (m *matcher) pushCaptures(start, end int) int {
	n := max(len(m.captures), 1)
	for i := range n {
		m.state.Push(m.capture(i, start, end))
	}
	return n
}

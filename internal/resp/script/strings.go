package script

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/penstock-gateway/penstock/engine/core"
)

// maxStringSize bounds every string that a script builds.
const maxStringSize = core.MaxValueSize

// stringFunctions replaces those of gopher-lua that can build a string of any
// size, cannot be stopped, or treat bytes as UTF-8.
func stringFunctions() functions {
	return functions{
		"rep": repeat, "format": format,
		"upper": shiftCase('a', 'A'), "lower": shiftCase('A', 'a'),
		"find": find, "match": match, "gmatch": gmatch, "gsub": gsub,
	}
}

// asText returns a string, or a number as Lua 5.1 writes it.
func asText(v lua.LValue) (string, bool) {
	switch v := v.(type) {
	case lua.LString:
		return string(v), true
	case lua.LNumber:
		f := float64(v)
		if math.IsInf(f, 0) || math.IsNaN(f) {
			return strings.ToLower(strings.TrimPrefix(fmt.Sprint(f), "+")), true
		}
		return strconv.FormatFloat(f, 'g', 14, 64), true
	}
	return "", false
}

func checkText(state *lua.LState, n int) string {
	text, ok := asText(state.Get(n))
	if !ok {
		state.TypeError(n, lua.LTString)
	}
	return text
}

// optInt takes an optional position or count, which may be given as a string.
func optInt(state *lua.LState, n, otherwise int) int {
	if state.Get(n) == lua.LNil {
		return otherwise
	}
	return int(max(math.MinInt32, min(state.CheckNumber(n), math.MaxInt32)))
}

// A builder builds a string, and fails the script at maxStringSize.
type builder struct {
	state *lua.LState
	text  strings.Builder
}

func (b *builder) add(s string) {
	checkSize(b.state, b.text.Len()+len(s))
	b.text.WriteString(s)
}

func (b *builder) value() lua.LValue { return lua.LString(b.text.String()) }

func checkSize(state *lua.LState, size int) {
	if size > maxStringSize {
		state.RaiseError("string is longer than 16 MiB")
	}
}

// concat is a chain of the .. operator, which binds to the right.
func concat(state *lua.LState) int {
	for state.GetTop() > 1 {
		top := state.GetTop()
		first := top + 1
		for first > 1 && lua.LVCanConvToString(state.Get(first-1)) {
			first--
		}
		if first >= top {
			concatByMetamethod(state)
			continue
		}
		b := builder{state: state}
		for n := first; n <= top; n++ {
			b.add(checkText(state, n))
		}
		state.SetTop(first - 1)
		state.Push(b.value())
	}
	return 1
}

// concatByMetamethod replaces the top two values with what __concat makes of them.
func concatByMetamethod(state *lua.LState) {
	left, right := state.Get(-2), state.Get(-1)
	method := state.GetMetaField(left, "__concat")
	if method == lua.LNil {
		method = state.GetMetaField(right, "__concat")
	}
	if method == lua.LNil {
		if lua.LVCanConvToString(left) {
			left = right
		}
		state.RaiseError("attempt to concatenate a %s value", left.Type())
	}
	state.Insert(method, state.GetTop()-1)
	state.Call(2, 1)
}

func tableConcat(state *lua.LState) int {
	t, separator := state.CheckTable(1), ""
	if state.Get(2) != lua.LNil {
		separator = checkText(state, 2)
	}
	b := builder{state: state}
	for i, last := optInt(state, 3, 1), optInt(state, 4, t.Len()); i <= last; i++ {
		text, ok := asText(t.RawGet(lua.LNumber(i)))
		if !ok {
			state.RaiseError("invalid value (at index %d) in table for 'concat'", i)
		}
		if b.add(text); i < last {
			b.add(separator)
		}
	}
	return result(state, b.value())
}

func repeat(state *lua.LState) int {
	text, count := checkText(state, 1), max(optInt(state, 2, 0), 0)
	checkSize(state, int(min(int64(len(text))*int64(count), maxStringSize+1)))
	return result(state, lua.LString(strings.Repeat(text, count)))
}

func shiftCase(from, to byte) lua.LGFunction {
	return func(state *lua.LState) int {
		text := []byte(checkText(state, 1))
		for i, b := range text {
			if from <= b && b < from+26 {
				text[i] = b - from + to
			}
		}
		return result(state, lua.LString(text))
	}
}

func format(state *lua.LState) int {
	b := builder{state: state}
	rest, n := checkText(state, 1), 1
	for {
		literal, after, found := strings.Cut(rest, "%")
		if b.add(literal); !found {
			return result(state, b.value())
		}
		tail := strings.TrimLeft(after, "-+ #.0123456789")
		if tail == "" {
			state.RaiseError("invalid option '%%' to 'format'")
		}
		if rest = tail[1:]; after[0] == '%' {
			b.add("%")
			continue
		}
		n++
		b.add(formatOne(state, n, after[:len(after)-len(tail)], tail[0]))
	}
}

// formatOne formats argument n as C's printf would for "%" + spec + verb.
func formatOne(state *lua.LState, n int, spec string, verb byte) string {
	width, precision, precise := strings.Cut(strings.TrimLeft(spec, "-+ #0"), ".")
	if len(width) > 2 || len(precision) > 2 {
		state.RaiseError("invalid format (width or precision too long)")
	}
	switch verb {
	case 'd', 'i':
		return fmt.Sprintf("%"+spec+"d", int64(state.CheckNumber(n)))
	case 'u':
		return fmt.Sprintf("%"+spec+"d", uint64(int64(state.CheckNumber(n))))
	case 'o', 'x', 'X':
		return fmt.Sprintf("%"+spec+string(verb), uint64(int64(state.CheckNumber(n))))
	case 'e', 'E', 'f', 'g', 'G':
		if !precise {
			spec += ".6"
		}
		return fmt.Sprintf("%"+spec+string(verb), float64(state.CheckNumber(n)))
	case 'c':
		return string([]byte{byte(int64(state.CheckNumber(n)))})
	case 'q':
		escapes := strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)
		return `"` + escapes.Replace(checkText(state, n)) + `"`
	case 's':
		text := checkText(state, n)
		if most, _ := strconv.Atoi(precision); precise {
			text = text[:min(most, len(text))]
		}
		least, _ := strconv.Atoi(width)
		padding := strings.Repeat(" ", max(least-len(text), 0))
		if strings.Contains(spec, "-") {
			return text + padding
		}
		return padding + text
	}
	state.RaiseError("invalid option '%%%c' to 'format'", verb)
	return ""
}

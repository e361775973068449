package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxCaptures     = 32
	maxPatternDepth = 200

	// stepsPerCheck is how much work a matcher does between looks at the context.
	stepsPerCheck = 1 << 14
)

// The ends of a capture that are no position.
const (
	unclosed     = -1
	positionOnly = -2 // the empty capture, ()
)

const noMatch = -1

// A matcher matches a Lua 5.1 pattern. It exists because patterns backtrack, so
// one can run for days, and gopher-lua's matcher cannot be stopped.
type matcher struct {
	state    *lua.LState
	text     string
	captures []capture
	depth    int
	steps    int
}

type capture struct{ start, end int }

func (m *matcher) spend(steps int) {
	if m.steps += steps; m.steps >= stepsPerCheck {
		m.steps = 0
		if err := m.state.Context().Err(); err != nil {
			m.state.RaiseError("%s", err)
		}
	}
}

// search returns the bounds of the first match at or after from.
func (m *matcher) search(pattern string, from int, anchored bool) (start, end int) {
	for start = from; start <= len(m.text) && (start == from || !anchored); start++ {
		m.captures = m.captures[:0]
		if end = m.match(start, pattern); end != noMatch {
			return start, end
		}
	}
	return noMatch, noMatch
}

// match returns where a match of pattern that starts at at ends, or noMatch.
func (m *matcher) match(at int, pattern string) int {
	if m.depth++; m.depth > maxPatternDepth {
		m.state.RaiseError("pattern too complex")
	}
	for pattern != "" && at != noMatch {
		m.spend(1)
		at, pattern = m.step(at, pattern)
	}
	m.depth--
	return at
}

// step matches the first item of pattern and returns what remains to match. An
// item that may have to backtrack matches the remainder itself.
func (m *matcher) step(at int, pattern string) (int, string) {
	switch {
	case strings.HasPrefix(pattern, "()"):
		return m.open(at, pattern[2:], positionOnly), ""
	case pattern[0] == '(':
		return m.open(at, pattern[1:], unclosed), ""
	case pattern[0] == ')':
		return m.close(at, pattern[1:]), ""
	case pattern == "$":
		return matchIf(at == len(m.text), at), ""
	case strings.HasPrefix(pattern, "%b"):
		if len(pattern) < 4 {
			m.state.RaiseError("unbalanced pattern")
		}
		return m.balanced(at, pattern[2], pattern[3]), pattern[4:]
	case strings.HasPrefix(pattern, "%f"):
		if !strings.HasPrefix(pattern, "%f[") {
			m.state.RaiseError("missing '[' after '%%f' in pattern")
		}
		set, rest := m.cutClass(pattern[2:])
		return matchIf(!inClass(set, m.byteAt(at-1)) && inClass(set, m.byteAt(at)), at), rest
	case len(pattern) > 1 && pattern[0] == '%' && isDigit(pattern[1]):
		earlier := m.capturedText(int(pattern[1]) - '1')
		m.spend(len(earlier))
		return matchIf(strings.HasPrefix(m.text[at:], earlier), at+len(earlier)), pattern[2:]
	}
	class, rest := m.cutClass(pattern)
	if rest != "" && strings.IndexByte("*+?-", rest[0]) >= 0 {
		return m.repeated(at, class, rest[0], rest[1:]), ""
	}
	return matchIf(m.accepts(class, at), at+1), rest
}

func matchIf(ok bool, end int) int {
	if ok {
		return end
	}
	return noMatch
}

func (m *matcher) repeated(at int, class string, quantifier byte, rest string) int {
	if quantifier == '-' {
		for ; ; at++ {
			if end := m.match(at, rest); end != noMatch || !m.accepts(class, at) {
				return end
			}
		}
	}
	least, most := at, at
	for m.accepts(class, most) && (quantifier != '?' || most == at) {
		most++
	}
	if quantifier == '+' {
		least++
	}
	for ; most >= least; most-- {
		if end := m.match(most, rest); end != noMatch {
			return end
		}
	}
	return noMatch
}

func (m *matcher) open(at int, rest string, kind int) int {
	if len(m.captures) == maxCaptures {
		m.state.RaiseError("too many captures")
	}
	m.captures = append(m.captures, capture{at, kind})
	end := m.match(at, rest)
	if end == noMatch {
		m.captures = m.captures[:len(m.captures)-1]
	}
	return end
}

func (m *matcher) close(at int, rest string) int {
	i := len(m.captures) - 1
	for i >= 0 && m.captures[i].end != unclosed {
		i--
	}
	if i < 0 {
		m.state.RaiseError("invalid pattern capture")
	}
	m.captures[i].end = at
	end := m.match(at, rest)
	if end == noMatch {
		m.captures[i].end = unclosed
	}
	return end
}

func (m *matcher) capturedText(i int) string {
	if i < 0 || i >= len(m.captures) || m.captures[i].end < 0 {
		m.state.RaiseError("invalid capture index")
	}
	return m.text[m.captures[i].start:m.captures[i].end]
}

func (m *matcher) balanced(at int, opener, closer byte) int {
	if at >= len(m.text) || m.text[at] != opener {
		return noMatch
	}
	for at, open := at+1, 1; at < len(m.text); at++ {
		m.spend(1)
		switch m.text[at] {
		case closer:
			if open--; open == 0 {
				return at + 1
			}
		case opener:
			open++
		}
	}
	return noMatch
}

// byteAt takes the text to have a zero byte on either side.
func (m *matcher) byteAt(at int) byte {
	if at < 0 || at >= len(m.text) {
		return 0
	}
	return m.text[at]
}

func (m *matcher) accepts(class string, at int) bool {
	m.spend(len(class))
	return at < len(m.text) && inClass(class, m.text[at])
}

// cutClass splits off the item that stands for one byte: x, %x or [set].
func (m *matcher) cutClass(pattern string) (class, rest string) {
	size := 1
	switch pattern[0] {
	case '%':
		if size++; len(pattern) < size {
			m.state.RaiseError("malformed pattern (ends with '%%')")
		}
	case '[':
		if strings.HasPrefix(pattern, "[^") {
			size++
		}
		// The first member may be a bracket.
		for first := size; size < len(pattern) && (size == first || pattern[size] != ']'); size++ {
			if pattern[size] == '%' {
				size++
			}
		}
		if size++; len(pattern) < size {
			m.state.RaiseError("malformed pattern (missing ']')")
		}
	}
	m.spend(size)
	return pattern[:size], pattern[size:]
}

func inClass(class string, b byte) bool {
	switch class[0] {
	case '.':
		return true
	case '%':
		return inNamedClass(class[1], b)
	case '[':
		members, negated := strings.CutPrefix(class[1:len(class)-1], "^")
		return inSet(members, b) != negated
	}
	return class[0] == b
}

func inSet(members string, b byte) (found bool) {
	for members != "" && !found {
		switch {
		case members[0] == '%' && len(members) > 1:
			found, members = inNamedClass(members[1], b), members[2:]
		case len(members) > 2 && members[1] == '-':
			found, members = members[0] <= b && b <= members[2], members[3:]
		default:
			found, members = members[0] == b, members[1:]
		}
	}
	return found
}

// inNamedClass tests b against %name. An upper-case name is the complement.
func inNamedClass(name, b byte) bool {
	const lowerCase = 0x20
	letter := 'a' <= b|lowerCase && b|lowerCase <= 'z'
	var in bool
	switch name | lowerCase {
	case 'a':
		in = letter
	case 'c':
		in = b < ' ' || b == 0x7f
	case 'd':
		in = isDigit(b)
	case 'l':
		in = letter && b >= 'a'
	case 'p':
		in = '!' <= b && b <= '~' && !letter && !isDigit(b)
	case 's':
		in = b == ' ' || '\t' <= b && b <= '\r'
	case 'u':
		in = letter && b < 'a'
	case 'w':
		in = letter || isDigit(b)
	case 'x':
		in = isDigit(b) || letter && b|lowerCase <= 'f'
	case 'z':
		in = b == 0
	default:
		return name == b
	}
	return in == (name >= 'a')
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

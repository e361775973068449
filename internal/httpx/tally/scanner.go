package tally

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// A scanner follows a sequence of JSON values in pieces of any size. It does not
// validate them. Its memory depends on its pointers alone, where a decoder's
// grows with the longest string, such as an image.
type scanner struct {
	cursors  []cursor
	maxToken int

	depth    int
	indexes  []int // for each depth that a pointer reaches: the open array's element, or inObject
	document int   // counts the outermost values

	token           []byte // the name or value since the last delimiter, cut off after maxToken
	quoted, escaped bool
}

const inObject = -1

// A cursor is one pointer's progress.
type cursor struct {
	pointer settings.Pointer
	matched int // how many of its steps lead to where the scanner is

	seen     bool
	amount   int64
	document int // in which it was seen
}

func (s *scanner) watch(pointer settings.Pointer) {
	if s.cursorOf(pointer) != nil {
		return
	}
	s.cursors = append(s.cursors, cursor{pointer: pointer})
	for i, step := range pointer {
		s.maxToken = max(s.maxToken, 64, len(step)*len(`\u0000`))
		if i == len(s.indexes) {
			s.indexes = append(s.indexes, inObject)
		}
	}
}

func (s *scanner) cursorOf(pointer settings.Pointer) *cursor {
	for i := range s.cursors {
		if slices.Equal(s.cursors[i].pointer, pointer) {
			return &s.cursors[i]
		}
	}
	return nil
}

func (s *scanner) reset() { s.depth, s.token, s.quoted, s.escaped = 0, s.token[:0], false, false }

func (s *scanner) scan(p []byte) {
	for _, c := range p {
		switch {
		case c == '"' && !s.escaped:
			s.quoted = !s.quoted
		case s.quoted:
			s.escaped = c == '\\' && !s.escaped
			s.keep(c)
		case c == '{', c == '[', c == ':', c == ',', c == '}', c == ']':
			s.delimit(c)
			s.token = s.token[:0]
		case c > ' ':
			s.keep(c)
		}
	}
}

func (s *scanner) keep(c byte) {
	if len(s.token) <= s.maxToken {
		s.token = append(s.token, c)
	}
}

func (s *scanner) delimit(c byte) {
	if c == '{' || c == '[' {
		if s.depth++; s.depth == 1 {
			s.document++
		}
	}
	if 0 < s.depth && s.depth <= len(s.indexes) {
		s.follow(c, &s.indexes[s.depth-1])
	}
	if c == '}' || c == ']' {
		s.depth = max(s.depth-1, 0)
	}
}

// follow acts on a delimiter of the innermost array or object.
func (s *scanner) follow(c byte, index *int) {
	switch c {
	case '{':
		*index = inObject
		s.step(func(string) bool { return false })
	case ':':
		name := unescape(s.token)
		s.step(func(step string) bool { return step == string(name) })
	case '[':
		*index = 0
		s.element(0)
	default:
		if s.value(); c == ',' && *index != inObject {
			*index++
			s.element(*index)
		}
	}
}

func (s *scanner) element(index int) {
	s.step(func(step string) bool { return step == "*" || step == strconv.Itoa(index) })
}

// step moves to another member or element at the current depth.
func (s *scanner) step(matches func(step string) bool) {
	for i := range s.cursors {
		if c := &s.cursors[i]; c.matched >= s.depth-1 && len(c.pointer) >= s.depth {
			if c.matched = s.depth - 1; matches(c.pointer[s.depth-1]) {
				c.matched++
			}
		}
	}
}

// value takes the token as an amount for each pointer that leads to it. It may
// be in quotes, as Protocol Buffers writes its integers.
func (s *scanner) value() {
	for i := range s.cursors {
		c := &s.cursors[i]
		if c.matched != s.depth || len(c.pointer) != s.depth || len(s.token) > s.maxToken {
			continue
		}
		number, err := strconv.ParseFloat(string(s.token), 64)
		if err != nil || number < 0 || math.IsNaN(number) || math.IsInf(number, 0) {
			return
		}
		if c.document != s.document || !slices.Contains(c.pointer, "*") {
			c.amount = 0
		}
		c.seen, c.document = true, s.document
		c.amount = min(c.amount+int64(min(math.Ceil(number), float64(core.MaxCount))), core.MaxCount)
	}
}

func unescape(name []byte) []byte {
	if bytes.IndexByte(name, '\\') < 0 {
		return name
	}
	var plain string
	_ = json.Unmarshal([]byte(`"`+string(name)+`"`), &plain) // a broken name is none that is watched
	return []byte(plain)
}

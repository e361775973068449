package format

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"unicode/utf8"
)

const maxJSONDepth = 128

// canonicalJSON returns body without white space and with the members of each
// object in order. Strings and numbers stay as written: decoding them would
// lose differences, such as those between integers above 2^53.
func canonicalJSON(body []byte) ([]byte, bool) {
	var compact bytes.Buffer
	if !utf8.Valid(body) || json.Compact(&compact, body) != nil {
		return nil, false
	}
	s := sorter{text: compact.Bytes()}
	return s.text, s.value(0)
}

// A sorter orders the members of valid, compact JSON in place.
type sorter struct {
	text    []byte
	at      int
	members []member // of every object that is open, outermost first
	scratch []byte
}

// A member is text[start:end], and its name, quotes included, text[start:colon].
type member struct{ start, colon, end int }

// value moves past one value. It reports false if that nests too deeply.
func (s *sorter) value(depth int) bool {
	switch s.text[s.at] {
	case '{':
		return depth < maxJSONDepth && s.object(depth+1)
	case '[':
		return depth < maxJSONDepth && s.array(depth+1)
	case '"':
		s.skipString()
	default:
		for s.at < len(s.text) && s.text[s.at] != ',' && s.text[s.at] != '}' && s.text[s.at] != ']' {
			s.at++
		}
	}
	return true
}

func (s *sorter) skipString() {
	for s.at++; s.text[s.at] != '"'; s.at++ {
		if s.text[s.at] == '\\' {
			s.at++
		}
	}
	s.at++
}

// more moves past an opening bracket or a comma, and reports whether an
// element follows. If none does, it moves past the closing bracket too.
func (s *sorter) more(closing byte) bool {
	if s.text[s.at] != closing {
		s.at++
	}
	if s.text[s.at] != closing {
		return true
	}
	s.at++
	return false
}

func (s *sorter) array(depth int) bool {
	for s.more(']') {
		if !s.value(depth) {
			return false
		}
	}
	return true
}

func (s *sorter) object(depth int) bool {
	outer := len(s.members)
	for s.more('}') {
		start := s.at
		s.skipString()
		colon := s.at
		s.at++
		if !s.value(depth) {
			return false
		}
		s.members = append(s.members, member{start, colon, s.at})
	}
	s.sort(s.members[outer:])
	s.members = s.members[:outer]
	return true
}

func (s *sorter) sort(members []member) {
	// Members with one name keep their order, since it decides which one wins.
	byName := func(a, b member) int {
		return cmp.Or(bytes.Compare(s.text[a.start+1:a.colon-1], s.text[b.start+1:b.colon-1]), a.start-b.start)
	}
	if slices.IsSortedFunc(members, byName) {
		return
	}
	start := members[0].start
	slices.SortFunc(members, byName)
	s.scratch = s.scratch[:0]
	for _, m := range members {
		s.scratch = append(append(s.scratch, ','), s.text[m.start:m.end]...)
	}
	copy(s.text[start:], s.scratch[1:])
}

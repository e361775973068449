package proxy

import (
	"bytes"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// A formScanner looks for a _method field in a body as that streams by, in constant
// memory. It is no parser: Rack, PHP and Tomcat each accept bodies that a strict one
// would not, so it errs towards finding a field. A nil one finds none.
type formScanner struct {
	methods  []string
	syntaxes []syntax
}

// A syntax takes a body byte by byte. Within the value of a _method field it returns
// that value so far, and otherwise nil.
type syntax interface{ next(c byte) []byte }

var hasBoundary = regexp.MustCompile(`^multipart/.*boundary="?[^";,]`)

// newFormScanner returns nil if no framework would find one of the methods in such a body.
func newFormScanner(header http.Header, methods []string) *formScanner {
	if methods == nil {
		return nil
	}
	types := slices.Clone(header["Content-Type"])
	if types == nil {
		types = []string{""}
	}
	for name, lines := range header {
		if name != "Content-Type" && foldName(name) == "Content-Type" {
			types = append(types, lines...)
		}
	}
	s := &formScanner{methods: methods}
	try := func(x syntax, fits func(contentType string) bool) {
		if slices.ContainsFunc(types, func(t string) bool { return fits(strings.ToLower(t)) }) {
			s.syntaxes = append(s.syntaxes, x)
		}
	}
	try(new(formSyntax), func(t string) bool { // which Rack falls back on
		return t == "" || strings.Contains(t, "x-www-form-urlencoded") || strings.Contains(t, "multipart/") && !hasBoundary.MatchString(t)
	})
	try(new(multipartSyntax), func(t string) bool { return strings.Contains(t, "multipart/") })
	try(new(jsonSyntax), func(t string) bool { return strings.Contains(t, "/json") || strings.Contains(t, "+json") }) // as Laravel has it
	if s.syntaxes == nil {
		return nil
	}
	return s
}

// scan takes the next bytes of the body, and returns a method that they name, or "".
// It does not wait for the end of the value, since a service may act on a body that is cut.
func (s *formScanner) scan(p []byte) string {
	if s == nil {
		return ""
	}
	for _, x := range s.syntaxes {
		for piece := range bytes.SplitAfterSeq(p, []byte(":")) {
			if m, ok := x.(*multipartSyntax); ok {
				piece = m.skipContent(piece)
			}
			for _, c := range piece {
				if value := x.next(c); len(value) > 0 && len(value) < maxWord {
					if method := strings.ToUpper(string(value)); slices.Contains(s.methods, method) {
						return method
					}
				}
			}
		}
	}
	return ""
}

// maxWord is more than the length of any name or method that is looked for.
const maxWord = 32

// A word is the start of a name or value.
type word []byte

func (w *word) add(c byte) {
	if len(*w) < maxWord {
		*w = append(*w, c)
	}
}

// An unescaper decodes %XX.
type unescaper struct {
	due   int // digits
	value byte
}

// next reports false within an escape. One that is broken decodes to its percent sign.
func (u *unescaper) next(c byte) (byte, bool) {
	if c == '%' {
		u.due = 2
		return 0, false
	} else if u.due == 0 {
		return c, true
	}
	digit := strings.IndexByte("0123456789abcdef", lower(c))
	if digit < 0 {
		u.due = 0
		return '%', true
	}
	u.due, u.value = u.due-1, u.value<<4|byte(digit)
	return u.value, u.due == 0
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

// formSyntax is application/x-www-form-urlencoded.
type formSyntax struct {
	escapes        unescaper
	word           word
	named, inValue bool
}

func (f *formSyntax) next(raw byte) []byte {
	switch c, ok := f.escapes.next(raw); {
	case raw == '&', raw == ';':
		f.word, f.named, f.inValue = f.word[:0], false, false
	case !ok:
	case !f.inValue && (raw == '=' || c == 0): // PHP ends a name at a NUL
		f.named = f.named || format.IsMethodField(string(f.word))
		if f.inValue = raw == '='; f.inValue {
			f.word = f.word[:0]
		}
	case !f.inValue && raw != '+' && c != ' ' && c != '[' && c != ']':
		f.word.add(c)
	case f.inValue && f.named && c != 0:
		f.word.add(c)
		return f.word
	}
	return nil
}

// jsonSyntax finds a member of the outermost object.
type jsonSyntax struct {
	depth           int
	word, escape    word
	named, inString bool
}

func (j *jsonSyntax) next(c byte) []byte {
	switch {
	case len(j.escape) > 0 || j.inString && c == '\\':
		if j.escape.add(c); len(j.escape) == 1 || j.escape[1] == 'u' && len(j.escape) < len(`\u0000`) {
			return nil
		}
		code, _ := strconv.ParseUint(string(j.escape[2:]), 16, 8) // any other escape gives a byte that is in no name
		j.word.add(byte(code))
		j.escape = j.escape[:0]
	case c == '"':
		if j.inString = !j.inString; j.inString {
			j.word = j.word[:0]
		}
	case j.inString:
		j.word.add(c)
	case c == ':':
		j.named = j.depth == 1 && string(j.word) == "_method"
	case c == '{', c == '[':
		j.depth, j.named = j.depth+1, false
	case c == '}', c == ']':
		j.depth--
	case c == ',':
		j.named = false
	}
	if j.named && j.inString {
		return j.word
	}
	return nil
}

// multipartSyntax finds what follows a blank line after a part's header that names the
// field. It ignores the boundary, on which parsers disagree.
type multipartSyntax struct {
	recent uint32 // the last four bytes
	text   []byte // the last few in lower case, without backslashes, quotes and spaces
	value  word

	inHeader, named, inValue bool
	encoded                  bool // the name may be any to Tomcat, which decodes it
}

func (m *multipartSyntax) next(raw byte) []byte {
	if m.recent = m.recent<<8 | uint32(raw); raw == '\n' {
		m.value, m.inValue = m.value[:0], m.named && (byte(m.recent>>8) == '\n' || uint16(m.recent>>8) == '\n'<<8|'\r')
		if m.recent == '\r'<<24|'\n'<<16|'\r'<<8|'\n' { // for PHP a header ends at any blank line, but for others only here
			m.inValue = m.named || m.encoded
			m.inHeader, m.named, m.encoded = false, false, false
		}
		return nil
	}
	m.note(lower(raw))
	if !m.inValue || raw == 0 {
		return nil
	}
	m.value.add(raw)
	return m.value
}

// skipContent returns as much of the end of a piece as could be a header's name. The
// piece has no colon before its last byte. This spares most of an uploaded file.
func (m *multipartSyntax) skipContent(piece []byte) []byte {
	if m.inHeader || m.inValue {
		return piece
	}
	i := len(piece)
	for kept := 0; i > 0 && kept < len("content-disposition:"); i-- {
		if !isFiller(piece[i-1]) {
			kept++
		}
	}
	return piece[i:]
}

func isFiller(c byte) bool {
	switch c {
	case 0, '\t', '\n', '\v', '\f', '\r', ' ', '"', '\'', '\\', '[', ']':
		return true
	}
	return false
}

// note looks for the field's name.
func (m *multipartSyntax) note(c byte) {
	if isFiller(c) {
		return
	}
	if len(m.text) == 8*maxWord {
		m.text = append(m.text[:0], m.text[7*maxWord:]...)
	}
	m.text = append(m.text, c)
	ends := func(suffix string) bool { return bytes.HasSuffix(m.text, []byte(suffix)) }
	switch {
	case c == ':':
		m.inHeader = m.inHeader || ends("content-disposition:") || ends("content-id:")
	case m.inHeader:
		m.named = m.named || ends("name=_method") || ends("name=.method") || ends("content-id:_method")
		m.encoded = m.encoded || ends(";name*") || ends(";name==?")
	}
}

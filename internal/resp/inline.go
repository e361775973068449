package resp

import (
	"bytes"
	"encoding/hex"
	"slices"
	"strings"
)

// cutInline is cutArray for a command that is one line of words, as typed into
// telnet.
func (r *reader) cutInline(data []byte) (size int, err error) {
	if data[0] == tlsHandshake {
		return 0, errForeign
	}
	end := bytes.IndexByte(data[r.checked:], '\n')
	if end < 0 {
		r.checked = len(data)
	} else {
		r.checked += end + 1
	}
	if r.checked > maxInlineSize {
		return 0, errInlineBig
	}
	if end < 0 {
		return 0, nil
	}
	line := data[:r.checked]
	if isHTTP(line) {
		return 0, errForeign
	}
	r.args, err = splitWords(r.args, line)
	return r.checked, err
}

// isHTTP reports whether line is an HTTP request line or a Host header.
func isHTTP(line []byte) bool {
	first, rest, _ := bytes.Cut(line, []byte(" "))
	if bytes.EqualFold(first, []byte("Host:")) || string(first) == "POST" {
		return true
	}
	methods := []string{"GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "PRI"}
	return slices.Contains(methods, string(first)) && bytes.Contains(rest, []byte(" HTTP/"))
}

// splitWords appends the words of line, which it unquotes in place.
func splitWords(words [][]byte, line []byte) ([][]byte, error) {
	for {
		for len(line) > 0 && isSpace(line[0]) {
			line = line[1:]
		}
		if len(line) == 0 {
			return words, nil
		}
		end := 0
		for end < len(line) && !isSpace(line[end]) && line[end] != '"' && line[end] != '\'' {
			end++
		}
		word, rest := line[:end], line[end:]
		if len(rest) > 0 && !isSpace(rest[0]) {
			var ok bool
			if word, rest, ok = unquote(word, rest); !ok {
				return nil, errQuotes
			}
		}
		words, line = append(words, word), rest
	}
}

// unquote appends to word the quoted text that starts line, and returns what
// follows it. Double quotes take C's escapes; single quotes only \'.
func unquote(word, line []byte) (_, rest []byte, ok bool) {
	quote := line[0]
	for i := 1; i < len(line); i++ {
		b := line[i]
		switch {
		case b == quote:
			rest = line[i+1:]
			return word, rest, len(rest) == 0 || isSpace(rest[0])
		case b == '\\' && i+1 < len(line) && (quote == '"' || line[i+1] == quote):
			var size int
			b, size = unescape(line[i+1:])
			i += size
		}
		word = append(word, b)
	}
	return nil, nil, false
}

// unescape reads what follows a backslash.
func unescape(text []byte) (b byte, size int) {
	if len(text) >= 3 && text[0] == 'x' {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], text[1:3]); err == nil {
			return decoded[0], 3
		}
	}
	if i := strings.IndexByte("nrtba", text[0]); i >= 0 {
		return "\n\r\t\b\a"[i], 1
	}
	return text[0], 1
}

func isSpace(b byte) bool { return b == ' ' || '\t' <= b && b <= '\r' }

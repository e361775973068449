// Package resptest lets tests speak RESP and compare replies as short text.
package resptest

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Encode returns a command as a client sends it.
func Encode(args ...string) []byte {
	out := fmt.Appendf(nil, "*%d\r\n", len(args))
	for _, arg := range args {
		out = fmt.Appendf(out, "$%d\r\n%s\r\n", len(arg), arg)
	}
	return out
}

// Read reads one reply and writes it on one line. A bulk string is quoted, a
// null is nil, an array is [a b], a map {k v}, a set ~[a b] and a push >[a b].
// The rest keep their first byte: +OK, -ERR text, :1 and ,1.5.
func Read(r *bufio.Reader) (string, error) {
	line, err := r.ReadString('\n')
	if err != nil {
		return "", err
	}
	line, ok := strings.CutSuffix(line, "\r\n")
	switch {
	case !ok || line == "":
	case line == "_" || line == "$-1":
		return "nil", nil
	case line == "*-1":
		return "nil[]", nil
	case strings.Contains("+-:,#", line[:1]):
		return line, nil
	default:
		if n, err := strconv.Atoi(line[1:]); err == nil && n >= 0 {
			return readSized(r, line[0], n)
		}
	}
	return "", fmt.Errorf("not RESP: %q", line)
}

func readSized(r *bufio.Reader, kind byte, n int) (string, error) {
	switch kind {
	case '$':
		data := make([]byte, n+2)
		if _, err := io.ReadFull(r, data); err != nil {
			return "", err
		}
		if string(data[n:]) == "\r\n" {
			return strconv.Quote(string(data[:n])), nil
		}
	case '*':
		return readElements(r, "[%s]", n)
	case '~', '>':
		return readElements(r, string(kind)+"[%s]", n)
	case '%':
		return readElements(r, "{%s}", 2*n)
	}
	return "", fmt.Errorf("not RESP: %c%d", kind, n)
}

func readElements(r *bufio.Reader, format string, n int) (_ string, err error) {
	elements := make([]string, n)
	for i := range elements {
		if elements[i], err = Read(r); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf(format, strings.Join(elements, " ")), nil
}

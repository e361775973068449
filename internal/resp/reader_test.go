package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// readAll returns the commands of a stream, one a line, and why it ends.
func readAll(src io.Reader, authenticated bool) (string, error) {
	var r reader
	var out strings.Builder
	for {
		batch, err := r.next(authenticated)
		for _, args := range batch {
			fmt.Fprintf(&out, "%q\n", args)
		}
		if batch != nil {
			continue
		}
		if r.compact(false); err == nil {
			err = r.fill(src)
		}
		if err != nil {
			return strings.TrimSpace(out.String()), err
		}
	}
}

var framings = []struct {
	name, input, want string
	err               error
}{
	{"array", "*2\r\n$3\r\nGET\r\n$0\r\n\r\n", `["GET" ""]`, io.EOF},
	{"binary", "*1\r\n$4\r\n\r\n*\x00\r\n", `["\r\n*\x00"]`, io.EOF},
	{"empty commands", "*0\r\n*-1\r\n\r\n \nPING\n", `["PING"]`, io.EOF},
	{"unfinished", "PING\r\n*2\r\n$3\r\nGET\r\n$1\r\nk\r", `["PING"]`, io.EOF},
	{"quotes", `SET k"a b" "\x41\n\"\xZ" 'c\'\n' ""` + "\r\n", `["SET" "ka b" "A\n\"xZ" "c'\\n" ""]`, io.EOF},
	{"open quote", "GET \"k\r\n", "", errQuotes},
	{"text after a quote", "GET 'k'x\r\n", "", errQuotes},
	{"Tile38's framing is only words", "$4 PING\r\n", `["$4" "PING"]`, io.EOF},

	{"overflowing length", "*1\r\n$9223372036854775807\r\n", "", errArgumentBig},
	{"negative length", "*1\r\n$-2\r\n", "", errLength},
	{"null argument", "*1\r\n$-1\r\n", "", errLength},
	{"no length", "*1\r\n$\r\n", "", errLength},
	{"endless length", "*1\r\n$" + strings.Repeat("0", 30), "", errLength},
	{"wrong length", "*1\r\n$2\r\nPING\r\n", "", errLength},
	{"bare newline", "*1\n$4\nPING\n", "", errCount},
	{"no bulk", "*1\r\n:1\r\n", "", errNoBulk},
	{"huge count", "*9223372036854775807\r\n", "", errArguments},

	// Each of these is refused on its length alone.
	{"most arguments", "*1048576\r\n", "", io.EOF},
	{"too many arguments", "*1048577\r\n", "", errArguments},
	{"longest argument", "*1\r\n$16777216\r\n", "", io.EOF},
	{"too long an argument", "*1\r\n$16777217\r\n", "", errArgumentBig},

	{"HTTP", "GET /k HTTP/1.1\r\n", "", errForeign},
	{"HTTP form", "POST / HTTP/1.1\r\n\r\nFLUSHALL\r\n", "", errForeign},
	{"HTTP/2", "PRI * HTTP/2.0\r\n", "", errForeign},
	{"HTTP header", "host: localhost\r\n", "", errForeign},
	{"TLS", "\x16\x03\x01", "", errForeign},
	{"a value that looks like HTTP", "SET k HTTP/1.1\r\n", `["SET" "k" "HTTP/1.1"]`, io.EOF},
}

func TestFraming(t *testing.T) {
	for _, tt := range framings {
		if got, err := readAll(strings.NewReader(tt.input), true); got != tt.want || !errors.Is(err, tt.err) {
			t.Errorf("%s: got %s, %v; want %s, %v", tt.name, got, err, tt.want, tt.err)
		}
	}
}

// FuzzFraming checks that how a stream is cut into reads makes no difference.
func FuzzFraming(f *testing.F) {
	for _, tt := range framings {
		f.Add([]byte(tt.input))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		whole, wholeErr := readAll(bytes.NewReader(input), true)
		split, splitErr := readAll(iotest.OneByteReader(bytes.NewReader(input)), true)
		if whole != split || !errors.Is(wholeErr, splitErr) {
			t.Errorf("at once: %s, %v; byte by byte: %s, %v", whole, wholeErr, split, splitErr)
		}
	})
}

// endless repeats a text and counts what is read of it.
type endless struct {
	text string
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestEndlessCommandIsCutOffAtItsLimit(t *testing.T) {
	argument := "$1000\r\n" + strings.Repeat("x", 1000) + "\r\n"
	for _, tt := range []struct {
		start, repeated string
		authenticated   bool
		limit           int
		err             error
	}{
		{"*1000000\r\n", argument, true, maxCommandSize, errCommandBig},
		{"*1000000\r\n", argument, false, maxSizeUnknown, errUnknownBig},
		{"*1\r\n$20000\r\n", "x", false, 0, errUnknownBig},
		{"SET", " x", true, maxInlineSize, errInlineBig},
		{"SET", " x", false, maxSizeUnknown, errUnknownBig},
	} {
		src := &endless{text: tt.repeated}
		_, err := readAll(io.MultiReader(strings.NewReader(tt.start), src), tt.authenticated)
		if !errors.Is(err, tt.err) || src.read > tt.limit+len(tt.repeated) {
			t.Errorf("%q...: %v after %d bytes; want %v after %d", tt.start, err, src.read, tt.err, tt.limit)
		}
	}
}

func TestInlineWordsAreNotCopied(t *testing.T) {
	line, words := bytes.Repeat([]byte("x "), 32000), make([][]byte, 0, 32000)
	if allocs := testing.AllocsPerRun(1, func() { words, _ = splitWords(words[:0], line) }); allocs != 0 || len(words) != 32000 {
		t.Errorf("%d words took %v allocations", len(words), allocs)
	}
}

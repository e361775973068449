package penstock

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
)

// A reply is a value of RESP2.
type reply struct {
	kind   byte // one of those below, or zero for a null
	status bool // the text came as a line, and so is no user's value
	data   []byte
	n      int64
	items  []reply
}

const (
	textKind    = '$'
	errorKind   = '-'
	integerKind = ':'
	arrayKind   = '*'
)

// Bounds on a reply, well beyond what a server sends.
const (
	maxLength = 64 << 20
	maxDepth  = 16
)

var errHTTP = errors.New("the address answers HTTP; give the server's RESP address, port 6379 by default")

// readReply reads a value that lies within depth arrays.
func readReply(in *bufio.Reader, depth int) (reply, error) {
	line, err := in.ReadSlice('\n')
	for errors.Is(err, bufio.ErrBufferFull) && line[0] == errorKind { // it may quote long input, and is cut short
		line = bytes.Clone(line)
		_, err = in.ReadSlice('\n')
	}
	if err != nil {
		return reply{}, err
	}
	kind, rest := line[0], bytes.TrimSuffix(line[1:], []byte("\r\n"))
	switch {
	case kind == '+':
		return reply{kind: textKind, data: bytes.Clone(rest), status: true}, nil
	case kind == errorKind:
		return reply{kind: errorKind, data: bytes.Clone(rest)}, nil
	case bytes.HasPrefix(line, []byte("HTTP/")):
		return reply{}, errHTTP
	}
	n, err := strconv.ParseInt(string(rest), 10, 64)
	switch {
	case err == nil && kind == integerKind:
		return reply{kind: kind, n: n}, nil
	case err != nil, kind != textKind && kind != arrayKind, n < -1, n > maxLength, depth > maxDepth:
		return reply{}, fmt.Errorf("the server's reply is not RESP: %.32q", line)
	case n == -1:
		return reply{}, nil
	case kind == textKind:
		data := make([]byte, n+2)
		_, err := io.ReadFull(in, data)
		return reply{kind: kind, data: data[:n]}, err
	}
	items := make([]reply, 0, min(n, 64))
	for range n {
		item, err := readReply(in, depth+1)
		if err != nil {
			return reply{}, err
		}
		items = append(items, item)
	}
	return reply{kind: kind, items: items}, nil
}

func (r reply) isNull() bool { return r.kind == 0 }

// refusal returns nil unless r is an error reply.
func (r reply) refusal() error {
	if r.kind == errorKind {
		return refusal(r.data)
	}
	return nil
}

// deferral reads the line by which the server says that the next reply holds good only later.
func (r reply) deferral() (time.Duration, bool) {
	digits, ok := bytes.CutPrefix(r.data, []byte("DEFER "))
	if !ok || !r.status {
		return 0, false
	}
	ms, err := strconv.Atoi(string(digits))
	return time.Duration(ms) * time.Millisecond, err == nil
}

func (r reply) want(kind byte) error {
	if r.kind != kind {
		return unexpected(fmt.Errorf("type %q in place of %q", r.kind, kind))
	}
	return nil
}

// int also reads digits, which is how the cache commands send a token.
func (r reply) int() (int64, error) {
	if r.kind == textKind {
		if n, err := strconv.ParseInt(string(r.data), 10, 64); err == nil {
			return n, nil
		}
	}
	return r.n, r.want(integerKind)
}

func (r reply) bytes() ([]byte, error)  { return r.data, r.want(textKind) }
func (r reply) array() ([]reply, error) { return r.items, r.want(arrayKind) }

// is reports whether the reply is an array that starts with word.
func (r reply) is(word string) bool { return len(r.items) > 0 && string(r.items[0].data) == word }

// fields reads an array from the front. A read that fails returns zero, so one
// look at the error in the end is enough.
type fields struct {
	rest []reply
	err  error
}

func (r reply) fields() fields { return fields{r.items, r.want(arrayKind)} }

var errShortReply = unexpected(errors.New("too few elements"))

func unexpected(err error) error { return fmt.Errorf("penstock: unexpected reply: %w", err) }

// end returns the first failure. Elements left over are a newer server's.
func (f *fields) end() error { return f.err }

// next reads the next element, of which a null is zero.
func next[T any](f *fields, as func(reply) (T, error)) (value T) {
	if len(f.rest) == 0 {
		f.err = cmp.Or(f.err, errShortReply)
		return value
	}
	r := f.rest[0]
	if f.rest = f.rest[1:]; r.isNull() {
		return value
	}
	value, err := as(r)
	f.err = cmp.Or(f.err, err)
	return value
}

// bytes returns nil only for a null.
func (f *fields) bytes() []byte { return next(f, reply.bytes) }

func (f *fields) text() string          { return string(f.bytes()) }
func (f *fields) int() int64            { return next(f, reply.int) }
func (f *fields) millis() time.Duration { return time.Duration(f.int()) * time.Millisecond }

// list reads an array of arrays.
func list[T any](f *fields, item func(*fields) T) []T {
	var items []T
	for _, r := range next(f, reply.array) {
		row := r.fields()
		items = append(items, item(&row))
		f.err = cmp.Or(f.err, row.err)
	}
	return items
}

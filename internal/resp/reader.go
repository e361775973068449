package resp

import (
	"bytes"
	"errors"
	"io"
	"slices"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/inflight"
	"github.com/penstock-gateway/penstock/internal/resp/command"
)

// Bounds on one command.
const (
	maxCommandSize = 64 << 20
	maxArguments   = 1 << 20
	maxInlineSize  = 64 << 10
	maxSizeUnknown = 16 << 10 // before AUTH
)

const (
	minBuffer  = 4 << 10
	keptBuffer = 256 << 10 // a larger one is given back once it is empty
	keptArgs   = 1 << 10

	maxLengthLine = len("$-9223372036854775808\r\n")
	tlsHandshake  = 0x16 // the first byte that a TLS client sends
)

// After any of these the stream cannot be trusted, so the connection ends.
const (
	errCount       command.Error = "ERR Protocol error: invalid multibulk length"
	errLength      command.Error = "ERR Protocol error: invalid bulk length"
	errNoBulk      command.Error = "ERR Protocol error: expected '$'"
	errQuotes      command.Error = "ERR Protocol error: unbalanced quotes in request"
	errArguments   command.Error = "ERR Protocol error: command has more than 1048576 arguments"
	errArgumentBig command.Error = "ERR Protocol error: argument is longer than 16 MiB"
	errCommandBig  command.Error = "ERR Protocol error: command is longer than 64 MiB"
	errInlineBig   command.Error = "ERR Protocol error: inline command is longer than 64 KiB"
	errUnknownBig  command.Error = "NOAUTH Protocol error: command is longer than 16 KiB before AUTH"
)

// errForeign means that the peer speaks HTTP or TLS. It gets no reply, and none
// of what it sent is run: a web page can put commands in the body of a POST.
var errForeign = errors.New("peer speaks HTTP or TLS, not RESP")

// A reader cuts a stream into commands. It checks every length as soon as it
// arrives, and a command that comes in many pieces is still read only twice.
type reader struct {
	buf   []byte // received so far
	start int    // where the next command begins

	batch [][][]byte // the commands that next last returned
	args  [][]byte   // theirs, end to end
	err   error      // of what follows them

	checked int // bytes of the next command that are known to be sound
	missing int // its arguments beyond those bytes
}

// buffered returns how many bytes have arrived and are not yet a command.
func (r *reader) buffered() int { return len(r.buf) - r.start }

// need returns the size that the buffer will have once the next command, as far
// as that is announced, has arrived. It is zero for a small one.
func (r *reader) need() int {
	if r.buffered() <= inflight.Small && cap(r.buf) <= keptBuffer {
		return 0
	}
	return max(cap(r.buf), r.checked+r.checked/4+minBuffer)
}

// compact makes room by dropping the commands that next has returned. A frugal
// reader keeps only a small buffer.
func (r *reader) compact(frugal bool) {
	rest, kept := r.buf[r.start:], keptBuffer
	if frugal {
		kept = inflight.Small
	}
	switch {
	case cap(r.buf) > kept && len(rest) <= inflight.Small && (r.start > 0 || len(rest) == 0) || cap(r.args) > keptArgs && r.start > 0:
		r.buf, r.batch, r.args = bytes.Clone(rest), nil, nil
	case r.start > 0:
		r.buf = r.buf[:copy(r.buf, rest)]
	}
	r.start = 0
}

// fill reads once. It leaves the last commands' arguments intact. The buffer
// grows with what arrives, never with what a length promises.
func (r *reader) fill(src io.Reader) error {
	if cap(r.buf)-len(r.buf) < minBuffer/4 {
		r.grow()
	}
	n, err := src.Read(r.buf[len(r.buf):cap(r.buf)])
	r.buf = r.buf[:len(r.buf)+n]
	if n == 0 {
		return err
	}
	if len(r.buf) == cap(r.buf) && cap(r.buf) < keptBuffer {
		r.grow() // so that the next pipeline of this size takes one read
	}
	return nil
}

func (r *reader) grow() {
	rest := r.buf[r.start:]
	size := min(max(2*len(rest), minBuffer), maxCommandSize+minBuffer)
	if len(rest) >= keptBuffer && r.checked > len(rest) {
		size = min(size, r.checked+r.checked/4+minBuffer)
	}
	r.buf, r.start = append(make([]byte, 0, size), rest...), 0
}

// next returns the next few commands, or none if none has all arrived. They are
// valid until the next call of next or compact.
func (r *reader) next(authenticated bool) ([][][]byte, error) {
	most := command.Lookahead
	if !authenticated {
		most = 1 // it may lift the bound on those that follow
	}
	r.batch, r.args = r.batch[:0], r.args[:0]
	for len(r.batch) < most && r.buffered() > 0 && r.err == nil {
		first, size := len(r.args), 0
		if data := r.buf[r.start:]; data[0] == '*' {
			size, r.err = r.cutArray(data)
		} else {
			size, r.err = r.cutInline(data)
		}
		if r.err == nil && !authenticated && max(size, r.checked) > maxSizeUnknown {
			r.err = errUnknownBig
		}
		if r.err != nil || size == 0 {
			break
		}
		r.start, r.checked = r.start+size, 0
		if len(r.args) > first {
			r.batch = append(r.batch, slices.Clip(r.args[first:]))
		}
	}
	if len(r.batch) > 0 {
		return r.batch, nil
	}
	return nil, r.err
}

// cutArray appends to args and returns the size of the command that data starts
// with, or zero if there is more to come.
func (r *reader) cutArray(data []byte) (int, error) {
	if r.checked == 0 {
		// Nearly every command arrives whole, and is too small to break a bound.
		if size := r.takeArray(data[:min(len(data), keptBuffer)]); size > 0 {
			return size, nil
		}
		count, size, ok := length(data)
		switch {
		case !ok:
			return 0, errCount
		case size == 0:
			return 0, nil
		case count > maxArguments:
			return 0, errArguments
		case count <= 0:
			return size, nil
		}
		r.checked, r.missing = size, int(count)
	}
	for ; r.missing > 0 && r.checked < len(data); r.missing-- {
		size, err := bulkSize(data[r.checked:])
		if size == 0 {
			return 0, err
		}
		if r.checked += size; r.checked > maxCommandSize {
			return 0, errCommandBig
		}
	}
	if r.missing > 0 || r.checked > len(data) {
		return 0, nil
	}
	if r.takeArray(data[:r.checked]) == 0 {
		return 0, errLength
	}
	return r.checked, nil
}

// takeArray appends the arguments of a whole, well-formed command to args and
// returns its size. For anything else it returns zero.
func (r *reader) takeArray(data []byte) int {
	count, at, _ := length(data)
	args := r.args
	for ; count > 0; count-- {
		if at == len(data) || data[at] != '$' {
			return 0
		}
		n, size, _ := length(data[at:])
		start := at + size
		if size == 0 || n < 0 || n+2 > int64(len(data)-start) {
			return 0
		}
		end := start + int(n)
		if data[end] != '\r' || data[end+1] != '\n' {
			return 0
		}
		args, at = append(args, data[start:end:end]), end+2
	}
	r.args = args
	return at
}

// bulkSize returns the size that the bulk string at the start of data will have,
// or zero if its length has not all arrived.
func bulkSize(data []byte) (int, error) {
	if data[0] != '$' {
		return 0, errNoBulk
	}
	n, size, ok := length(data)
	switch {
	case !ok || n < 0:
		return 0, errLength
	case size == 0:
		return 0, nil
	case n > core.MaxValueSize:
		return 0, errArgumentBig
	}
	return size + int(n) + len("\r\n"), nil
}

// length reads a line such as "$12\r\n" and returns its number and size. The
// size is zero if the line has not all arrived. A huge number stays huge.
func length(data []byte) (n int64, size int, ok bool) {
	i, sign := 1, int64(1)
	if i < len(data) && data[i] == '-' {
		i, sign = 2, -1
	}
	first := i
	for ; i < len(data) && i < maxLengthLine && '0' <= data[i] && data[i] <= '9'; i++ {
		n = min(n*10+int64(data[i]-'0'), 1<<40)
	}
	switch {
	case i == len(data):
		return 0, 0, true
	case i == first || data[i] != '\r' || sign < 0 && n == 0:
		return 0, 0, false
	case i+1 == len(data):
		return 0, 0, true
	case data[i+1] != '\n':
		return 0, 0, false
	}
	return sign * n, i + 2, true
}

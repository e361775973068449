package command

import (
	"strconv"

	"github.com/tidwall/redcon"
)

// MaxReplySize bounds the replies that wait to be read on one connection.
const MaxReplySize = 64 << 20

// A Reply collects replies in RESP2 or RESP3. Handlers say what they mean, such
// as a map or a double, and it writes the form that the connection speaks.
type Reply struct {
	buf   []byte
	resp3 bool
}

// RESP3 reports whether the caller speaks RESP3, for the few replies whose
// shape depends on it.
func (r *Reply) RESP3() bool { return r.resp3 }

// Full reports whether the reply has passed [MaxReplySize]. From then on strings
// are left out and the caller gets an error, so only a loop that the stored
// data does not bound needs to ask.
func (r *Reply) Full() bool { return len(r.buf) > MaxReplySize }

// OK writes +OK.
func (r *Reply) OK() { r.buf = redcon.AppendOK(r.buf) }

// Status writes a simple string.
func (r *Reply) Status(s string) {
	if !r.Full() {
		r.buf = redcon.AppendString(r.buf, s)
	}
}

// Int writes an integer.
func (r *Reply) Int(n int64) { r.buf = redcon.AppendInt(r.buf, n) }

// Count writes an integer that is a length.
func (r *Reply) Count(n int) { r.Int(int64(n)) }

// Counted writes n and returns err, for a handler that ends with a counted change.
func (r *Reply) Counted(n int, err error) error {
	r.Count(n)
	return err
}

// Bool writes 1 or 0.
func (r *Reply) Bool(b bool) {
	if b {
		r.Int(1)
	} else {
		r.Int(0)
	}
}

// Failure writes an error that a script made.
func (r *Reply) Failure(text string) {
	if !r.Full() {
		r.buf = redcon.AppendError(r.buf, text)
	}
}

// Boolean writes a boolean, which in RESP2 is 1 or 0.
func (r *Reply) Boolean(b bool) {
	if b {
		r.either(":1\r\n", "#t\r\n")
	} else {
		r.either(":0\r\n", "#f\r\n")
	}
}

// Bulk writes a bulk string. Nil is an empty one.
func (r *Reply) Bulk(b []byte) {
	if !r.Full() {
		r.buf = redcon.AppendBulk(r.buf, b)
	}
}

// Text writes a bulk string.
func (r *Reply) Text(s string) {
	if !r.Full() {
		r.buf = redcon.AppendBulkString(r.buf, s)
	}
}

// Float writes a double, which in RESP2 is a bulk string.
func (r *Reply) Float(f float64) {
	var buf [32]byte
	text := AppendFloat(buf[:0], f)
	if r.resp3 {
		r.buf = append(append(append(r.buf, ','), text...), '\r', '\n')
	} else {
		r.Bulk(text)
	}
}

// BulkOrNull writes b if it is present, and else a null.
func (r *Reply) BulkOrNull(b []byte, present bool) {
	if present {
		r.Bulk(b)
	} else {
		r.Null()
	}
}

// Null writes the null that stands for a missing string.
func (r *Reply) Null() { r.either("$-1\r\n", "_\r\n") }

// NullArray writes the null that stands for a missing array.
func (r *Reply) NullArray() { r.either("*-1\r\n", "_\r\n") }

// Array starts an array of n elements.
func (r *Reply) Array(n int) { r.buf = redcon.AppendArray(r.buf, n) }

// Map starts a map of n pairs, which in RESP2 is a flat array.
func (r *Reply) Map(n int) {
	if !r.resp3 {
		n *= 2
	}
	r.aggregate('%', n)
}

// Set starts a set of n members, which in RESP2 is an array.
func (r *Reply) Set(n int) { r.aggregate('~', n) }

// Mark returns the current place, for [Reply.ArrayAt] and [Reply.MapAt].
func (r *Reply) Mark() int { return len(r.buf) }

// ArrayAt makes an array of the n elements written since mark, for a handler
// that learns their number only by writing them.
func (r *Reply) ArrayAt(mark, n int) { r.insert(mark, (*Reply).Array, n) }

// MapAt makes a map of the n pairs written since mark.
func (r *Reply) MapAt(mark, n int) { r.insert(mark, (*Reply).Map, n) }

// SetAt makes a set of the n members written since mark.
func (r *Reply) SetAt(mark, n int) { r.insert(mark, (*Reply).Set, n) }

// ScanAt makes the reply of a scan from the n elements written since mark.
func (r *Reply) ScanAt(mark, n int, next uint64) {
	var buf [20]byte
	elements := append([]byte(nil), r.buf[mark:]...)
	r.buf = r.buf[:mark]
	r.Array(2)
	r.Bulk(strconv.AppendUint(buf[:0], next, 10))
	r.Array(n)
	r.buf = append(r.buf, elements...)
}

func (r *Reply) insert(mark int, start func(*Reply, int), n int) {
	end := len(r.buf)
	start(r, n)
	var header [24]byte
	size := copy(header[:], r.buf[end:])
	copy(r.buf[mark+size:], r.buf[mark:end])
	copy(r.buf[mark:], header[:size])
}

func (r *Reply) aggregate(kind byte, n int) {
	mark := len(r.buf)
	r.Array(n)
	if r.resp3 {
		r.buf[mark] = kind
	}
}

func (r *Reply) either(resp2, resp3 string) {
	if r.resp3 {
		r.buf = append(r.buf, resp3...)
	} else {
		r.buf = append(r.buf, resp2...)
	}
}

// fail replaces what was written since mark with err.
func (r *Reply) fail(mark int, err error) {
	r.buf = redcon.AppendError(r.buf[:mark], errorText(err))
}

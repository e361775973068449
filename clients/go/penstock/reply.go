package penstock

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/valkey-io/valkey-go"
)

// A reply is what the server answered, other than an error.
type reply struct{ message valkey.ValkeyMessage }

// fields reads an array from the front. After a failure every read returns
// zero, so one look at the error in the end is enough.
type fields struct {
	rest []valkey.ValkeyMessage
	err  error
}

func (r reply) fields() fields {
	rest, err := r.message.ToArray()
	return fields{rest, err}
}

// is reports whether the reply is an array that starts with word.
func (r reply) is(word string) bool {
	f := r.fields()
	return f.text() == word
}

var errShortReply = errors.New("too few elements")

func unexpected(err error) error { return fmt.Errorf("penstock: unexpected reply: %w", err) }

// end returns the first failure. Elements left over are a newer server's.
func (f *fields) end() error {
	if f.err != nil {
		return unexpected(f.err)
	}
	return nil
}

// next returns the next element, or nil if it is null or missing.
func (f *fields) next() *valkey.ValkeyMessage {
	if len(f.rest) == 0 {
		f.err = cmp.Or(f.err, errShortReply)
		return nil
	}
	m := &f.rest[0]
	if f.rest = f.rest[1:]; m.IsNil() {
		return nil
	}
	return m
}

func read[T any](f *fields, as func(*valkey.ValkeyMessage) (T, error)) (value T) {
	if m := f.next(); m != nil {
		var err error
		value, err = as(m)
		f.err = cmp.Or(f.err, err)
	}
	return value
}

func (f *fields) text() string { return read(f, (*valkey.ValkeyMessage).ToString) }
func (f *fields) int() int64   { return read(f, (*valkey.ValkeyMessage).AsInt64) }

// bytes returns nil only for a null.
func (f *fields) bytes() []byte {
	return read(f, func(m *valkey.ValkeyMessage) ([]byte, error) {
		b, err := m.AsBytes()
		if b == nil {
			b = []byte{}
		}
		return b, err
	})
}

func (f *fields) millis() time.Duration { return time.Duration(f.int()) * time.Millisecond }

// list reads an array of arrays.
func list[T any](f *fields, item func(*fields) T) []T {
	rows := read(f, (*valkey.ValkeyMessage).ToArray)
	if len(rows) == 0 {
		return nil
	}
	items := make([]T, len(rows))
	for i := range rows {
		row := reply{rows[i]}.fields()
		items[i] = item(&row)
		f.err = cmp.Or(f.err, row.err)
	}
	return items
}

package command

import (
	"errors"
	"fmt"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/doubt"
	"github.com/penstock-gateway/penstock/internal/resp/script"
)

// An Error is an error reply as it goes on the wire, starting with the word
// that clients match on.
type Error string

func (e Error) Error() string { return string(e) }

// The errors that several commands share, in Redis's words where it has them.
const (
	ErrSyntax     Error = "ERR syntax error"
	errWrongType  Error = "WRONGTYPE Operation against a key holding the wrong kind of value"
	ErrNotInteger Error = "ERR value is not an integer or out of range"
	ErrNotFloat   Error = "ERR value is not a valid float"
	errKeySize    Error = "ERR key is longer than 64 KiB"
	ErrReplySize  Error = "ERR reply is longer than 64 MiB"
	errCannotWait Error = "ERR WAIT is not allowed inside MULTI or a script"
)

// Errorf formats an [Error].
func Errorf(format string, args ...any) error { return Error(fmt.Sprintf(format, args...)) }

// errorText returns err as an error reply.
func errorText(err error) string {
	if e, ok := errors.AsType[Error](err); ok {
		return string(e)
	}
	if e, ok := errors.AsType[script.Error](err); ok {
		return string(e)
	}
	if e, ok := errors.AsType[*core.InvalidError](err); ok {
		return "ERR " + e.Field + " " + e.Reason
	}
	word := "ERR "
	switch {
	case errors.Is(err, core.ErrWrongType):
		return string(errWrongType)
	case errors.Is(err, core.ErrUnknownPolicy):
		word = "NOPOLICY "
	case errors.Is(err, core.ErrFull):
		word = "OOM "
	case errors.Is(err, core.ErrUnavailable):
		if word = "UNAVAILABLE "; doubt.In(err) {
			word += "INDOUBT "
		}
	case errors.Is(err, core.ErrDenied):
		word = "NOPERM "
	}
	return word + strings.TrimPrefix(err.Error(), "penstock: ")
}

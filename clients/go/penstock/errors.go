package penstock

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/doubt"
)

var (
	errClosed      = fmt.Errorf("%w: the client is closed", core.ErrUnavailable)
	errBreakerOpen = fmt.Errorf("%w: the server has not answered for some time", core.ErrUnavailable)
)

// interrupted returns the error of a call whose context ended. Running out of
// time is an outage; being cancelled is the caller's own doing.
func interrupted(ctx context.Context, cause error) error {
	switch err := ctx.Err(); {
	case errors.Is(err, context.Canceled):
		return err
	case cause != nil:
		return fmt.Errorf("%w: %w", cause, err)
	default:
		return fmt.Errorf("%w: %w", core.ErrUnavailable, err)
	}
}

// connectError explains a failure to connect. A bad certificate is no outage,
// or anyone in the path could switch the limits off without being noticed.
func connectError(err error) error {
	if _, bad := errors.AsType[*tls.CertificateVerificationError](err); bad {
		return fmt.Errorf("%w: %w", core.ErrDenied, err)
	}
	if answer, ok := errors.AsType[refusal](err); ok {
		if err := serverError(answer); errors.Is(err, core.ErrDenied) {
			return err
		}
	}
	return fmt.Errorf("%w: %w", core.ErrUnavailable, err)
}

// A refusal is an error reply.
type refusal string

func (r refusal) Error() string { return string(r) }

// notRun reports whether err is the reply of a node that is stopping. It runs
// neither that command nor any later one of the connection.
func notRun(err error) bool {
	return err != nil && strings.HasPrefix(err.Error(), "UNAVAILABLE NOTRUN ")
}

// mayHaveRun reports whether a command that failed with err may have had its effect.
func mayHaveRun(err error) bool {
	if answer, ok := errors.AsType[refusal](err); ok {
		return doubt.In(serverError(answer))
	}
	return !errors.Is(err, errNotSent)
}

// serverError turns an error reply into the error that the engine would give.
func serverError(answer refusal) error {
	text := strings.TrimPrefix(string(answer), "ERR ")
	word, rest, _ := strings.Cut(text, " ")
	switch word {
	case "WRONGTYPE":
		return core.ErrWrongType
	case "NOPOLICY":
		return fmt.Errorf("%w%s", core.ErrUnknownPolicy, strings.TrimPrefix(rest, "unknown policy"))
	case "EXISTS":
		return core.ErrAPIKeyExists
	case "OOM":
		return fmt.Errorf("%w: %s", core.ErrFull, rest)
	case "UNAVAILABLE":
		if rest, ok := strings.CutPrefix(rest, "INDOUBT "); ok {
			return doubt.Mark(fmt.Errorf("%w: %s", core.ErrUnavailable, rest))
		}
		return fmt.Errorf("%w: %s", core.ErrUnavailable, rest)
	case "NOAUTH", "WRONGPASS", "NOPERM":
		return fmt.Errorf("%w: %s", core.ErrDenied, rest)
	case "unknown":
		return fmt.Errorf("%w: is the server Penstock, and as new as this client? It said: %s", core.ErrInvalid, text)
	}
	if text == "max number of clients reached" { // which a waiting call's own connection may be told
		return fmt.Errorf("%w: %s", core.ErrUnavailable, text)
	}
	if strings.HasPrefix(rest, "must ") || strings.HasPrefix(rest, "is ") && word != "value" {
		return &core.InvalidError{Field: strings.TrimSuffix(word, "_ms"), Reason: rest}
	}
	return fmt.Errorf("%w: %s", core.ErrInvalid, text)
}

package problem

import (
	"context"
	"errors"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// IsOutage reports whether err means that the store is unavailable or did not
// answer in time. Any other error is an answer from the store.
func IsOutage(err error) bool {
	return errors.Is(err, core.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded)
}

// FromStore returns what to tell an application's client when the store failed
// its request. The error's own text, which may name hosts, is left for the log.
func FromStore(err error) *Problem {
	var invalid *core.InvalidError
	switch {
	case IsOutage(err), errors.Is(err, context.Canceled):
		return New(Unavailable, "The request was not run. Try again.").After(time.Second)
	case errors.Is(err, core.ErrFull):
		return New(Full, "The request was not run. Try again later.").After(time.Second)
	case errors.As(err, &invalid):
		return New(Malformed, "The request's "+invalid.Field+" "+invalid.Reason+".")
	case errors.Is(err, core.ErrInvalid):
		return New(Malformed, "The store cannot accept the request's identity or cost.")
	case errors.Is(err, core.ErrUnknownPolicy):
		return New(Misconfigured, "The route names a policy that the store does not have.")
	case errors.Is(err, core.ErrDenied):
		return New(Misconfigured, "The store rejected the service's access key.")
	}
	return New(Internal, "The store failed, and the request was not run.")
}

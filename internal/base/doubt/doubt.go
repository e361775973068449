// Package doubt marks the failure of a write that was handed to a store, and so may
// have had its effect. Whoever would make up for the write must not, or it could count twice.
package doubt

import (
	"context"
	"errors"
)

type marked struct {
	error
	cleared context.Context
}

func (m marked) Unwrap() error { return m.error }

// Mark returns err as in doubt for good. Nil stays nil.
func Mark(err error) error {
	if err == nil {
		return nil
	}
	return marked{err, context.Background()}
}

// Until returns err as in doubt until dispel is called, which says that the write has left nothing.
func Until(err error) (dispel func(), _ error) {
	cleared, dispel := context.WithCancel(context.Background())
	return dispel, marked{err, cleared}
}

// In reports whether err is marked.
func In(err error) bool {
	_, ok := errors.AsType[marked](err)
	return ok
}

// Without calls do when err is not in doubt: at once, later on another goroutine, or never.
func Without(err error, do func()) {
	if m, ok := errors.AsType[marked](err); ok {
		context.AfterFunc(m.cleared, do)
	} else {
		do()
	}
}

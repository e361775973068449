package core

import "errors"

// The errors of every store. Test for them with [errors.Is].
var (
	// ErrUnavailable is an outage: the store is unreachable, closed or cannot
	// trust its disk. A write that fails this way may still have happened.
	ErrUnavailable = errors.New("penstock: store unavailable")

	// ErrNotSent comes with [ErrUnavailable] when the request is known never to
	// have reached the store.
	ErrNotSent = errors.New("request not sent")

	// ErrFull means the store has no memory or disk for the write. It is no
	// outage: limits never allow because of it.
	ErrFull = errors.New("penstock: store full")

	// ErrInvalid means the request was refused as written and changed nothing.
	// An [*InvalidError] in the chain, if any, names the field.
	ErrInvalid = errors.New("penstock: invalid request")

	// ErrWrongType means the key holds another kind of value, which is kept.
	ErrWrongType = errors.New("penstock: key holds another kind of value")

	// ErrUnknownPolicy means no policy has the name that was asked for.
	ErrUnknownPolicy = errors.New("penstock: unknown policy")

	// ErrDenied means the access key is missing, wrong or lacks the role, or
	// that the server's certificate was refused.
	ErrDenied = errors.New("penstock: access denied")

	// ErrNotOwner means the token no longer holds the key, or never did.
	ErrNotOwner = errors.New("penstock: token does not hold the key")

	// ErrNothingToSettle means the key's outcome is not unknown, or is that of
	// another attempt than the one named.
	ErrNothingToSettle = errors.New("penstock: no unknown outcome to settle")

	// ErrHeld means every slot of a lease is taken.
	ErrHeld = errors.New("penstock: lease is held")
)

// An InvalidError names the field that made a request invalid. It matches
// [ErrInvalid].
type InvalidError struct {
	Field  string // in snake_case and without a unit, such as "retention"
	Reason string // continues a sentence that starts with the field
}

// Error returns the field and the reason as one sentence.
func (e *InvalidError) Error() string { return "penstock: " + e.Field + " " + e.Reason }

// Unwrap returns [ErrInvalid].
func (e *InvalidError) Unwrap() error { return ErrInvalid }

package core

import (
	"context"
	"time"
)

// Questions is a store of idempotency records that lets a resolver, which is
// the service itself, say what became of an attempt with an unknown outcome.
//
// A question goes to one caller at a time, from here or from [Replays.Begin].
// That caller has [ResolveTimeout] to ask, and then settles, frees or postpones.
// Those three return [ErrNothingToSettle] unless the attempt is still unknown.
type Questions interface {
	// NextQuestion returns a question that is due for the resolver of this name,
	// or nil. One that stays open is due again after 2 seconds, then 4, and so on
	// up to about 4 minutes.
	NextQuestion(ctx context.Context, resolver string) (*Question, error)

	// Settle gives the attempt the result that retries will get.
	Settle(ctx context.Context, key string, attempt Token, result []byte) error

	// Free says that the attempt did not run. The next has a higher number.
	Free(ctx context.Context, key string, attempt Token) error

	// Postpone says that the resolver gave no answer.
	Postpone(ctx context.Context, key string, attempt Token) error
}

// ResolveTimeout is how long a resolver has to answer.
const ResolveTimeout = 5 * time.Second

// A Question is the turn to ask a resolver about an attempt.
type Question struct {
	Key       string
	AttemptID Token
	Attempt   int
	About     string // see [Request.About]
}

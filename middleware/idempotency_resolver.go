package middleware

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
)

// The background search runs once in each searchGap, and asks one question at a time.
const (
	searchGap          = time.Second
	questionsPerSearch = 100
)

// A Resolver settles unknown outcomes from the service's own records. It is
// asked when a retry comes, and in the background about keys that nobody retries.
type Resolver struct {
	// Name, up to 128 bytes, is the same in all instances of a service, and tells
	// its keys from those of other services in the store.
	Name string

	// Ask says what became of an attempt, within [core.ResolveTimeout]. The
	// attempt may only have stalled. So before it answers NotRun, it must see to
	// it that no run with this [Attempt] or a lower one can still take effect.
	// After an error the outcome stays unknown, and it is asked again.
	Ask func(context.Context, Question) (Resolution, error)

	// Done, once closed, ends the questions in the background. So does closing the store.
	Done <-chan struct{}
}

// A Question names an attempt whose outcome is unknown.
type Question struct {
	Key, Tenant, Caller string
	Attempt             int
	Method, Host        string
	Target              string // the path and query, as they were sent
}

// A Resolution says either that an attempt did not run, or what it answered.
type Resolution struct {
	NotRun bool

	Status          int // from 200 to 599
	Header, Trailer http.Header
	Body            []byte
}

func (o IdempotencyOptions) checkResolver() error {
	switch r := o.Resolver; {
	case r.Ask == nil && r.Name == "":
		return nil
	case r.Ask == nil || r.Name == "" || len(r.Name) > 128:
		return invalid("resolver", "needs Ask, and a Name of 1 to 128 bytes")
	case o.OnUnknown == core.Retry || o.Database != nil:
		return invalid("resolver", "would never be asked, since no outcome is held with a Database or core.Retry")
	}
	return nil
}

// useResolver starts the questions in the background, if there is a resolver.
func (m *idempotency) useResolver() error {
	if m.Resolver.Ask == nil {
		return nil
	}
	var ok bool
	if m.questions, ok = m.store.(core.Questions); !ok {
		return invalid("store", "must meet core.Questions to have a resolver")
	}
	ctx, cancel := context.WithCancel(m.retries.Open())
	go func() {
		defer cancel()
		select {
		case <-m.Resolver.Done:
		case <-ctx.Done():
		}
	}()
	go func() {
		for timing.Sleep(ctx, searchGap) {
			m.search(ctx)
		}
	}()
	return nil
}

// search asks the questions that are due.
func (m *idempotency) search(ctx context.Context) {
	for range questionsPerSearch {
		next, cancel := context.WithTimeout(ctx, m.Timeout)
		question, err := m.questions.NextQuestion(next, m.Resolver.Name)
		cancel()
		if err != nil && ctx.Err() == nil {
			m.reporter.report(ctx, Event{Middleware: KindIdempotency, Outcome: IdempotencyResolveError, Err: err})
		}
		if err != nil || question == nil {
			return
		}
		m.resolve(ctx, question)
	}
}

// claim is begin that first asks the resolver, if the store gives it the turn.
func (op *operation) claim(w http.ResponseWriter, r *http.Request) (core.Claim, error) {
	for {
		claim, err := op.begin(w, r)
		if err != nil || claim.Question == nil || !op.resolve(op.ctx, claim.Question) {
			return claim, err
		}
	}
}

// about is what the store keeps of a request for its resolver.
func about(r *http.Request) string { return r.Method + " " + r.Host + " " + format.Target(r) }

func readQuestion(turn *core.Question) (Question, error) {
	scope, request := format.Parts(turn.Key, format.IdempotencyPrefix), strings.SplitN(turn.About, " ", 3)
	if len(scope) != 3 || len(request) != 3 {
		return Question{}, fmt.Errorf("the record %q was not made by the middleware", turn.Key)
	}
	return Question{
		Tenant: scope[0], Caller: scope[1], Key: scope[2], Attempt: turn.Attempt,
		Method: request[0], Host: request[1], Target: request[2],
	}, nil
}

// resolve uses a turn to ask. It reports whether the record has moved on.
func (m *idempotency) resolve(ctx context.Context, turn *core.Question) bool {
	var result []byte
	question, err := readQuestion(turn)
	if err == nil {
		result, err = m.askResolver(ctx, question)
	}
	op := &operation{idempotency: m, ctx: context.WithoutCancel(ctx), tenant: question.Tenant, caller: question.Caller, key: question.Key}
	if err != nil {
		// If this fails, the turn lapses.
		_ = op.call(func(ctx context.Context) error { return m.questions.Postpone(ctx, turn.Key, turn.AttemptID) })
		op.report(IdempotencyUnresolved, err)
		return false
	}
	outcome := IdempotencyResolvedRan
	err = op.call(func(ctx context.Context) error {
		if result == nil {
			outcome = IdempotencyResolvedNotRun
			return m.questions.Free(ctx, turn.Key, turn.AttemptID)
		}
		return m.questions.Settle(ctx, turn.Key, turn.AttemptID, result)
	})
	switch {
	case err == nil:
		op.report(outcome, nil)
	case !errors.Is(err, core.ErrNothingToSettle): // or else its owner or an operator came first
		op.report(IdempotencyResolveError, err)
		return false
	}
	return true
}

// askResolver returns the result to store, or nil for an attempt that did not run.
func (m *idempotency) askResolver(ctx context.Context, question Question) (result []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			result, err = nil, fmt.Errorf("the resolver panicked: %v", cause)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, core.ResolveTimeout)
	defer cancel()
	answer, err := m.Resolver.Ask(ctx, question)
	switch {
	case err != nil:
		return nil, err
	case ctx.Err() != nil: // a look-up that was cut short may seem to have found nothing
		return nil, ctx.Err()
	case answer.NotRun && answer.Status == 0:
		return nil, nil
	case answer.NotRun || answer.Status < 200 || answer.Status > 599:
		return nil, errors.New("the resolver must answer either that the attempt did not run, or with a status from 200 to 599")
	}
	stored, err := format.GivenResponse{Status: answer.Status, Headers: answer.Header, Trailers: answer.Trailer}.Stored()
	stored.Body = answer.Body
	if result = stored.Append(nil); int64(len(result)) > m.MaxResponseSize {
		return nil, fmt.Errorf("the resolver's response has more than %d bytes", m.MaxResponseSize)
	}
	return result, err
}

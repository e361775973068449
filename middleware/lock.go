package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/engine/lock"
	"github.com/penstock-gateway/penstock/internal/hold"
	"github.com/penstock-gateway/penstock/internal/problem"
)

// LockOptions configure [LockWith].
type LockOptions struct {
	// Key names the resource, as in "order:{id}". Each {name} is a wildcard of
	// the route's pattern, taken as the client spelt it.
	Key string

	// KeyFrom names the resource instead of Key, as for one with several spellings.
	KeyFrom Source

	// Wait is how long a request waits for its turn. Zero means 10 seconds, and
	// a negative one none.
	Wait time.Duration

	// These are as in [lock.Options].
	TTL     time.Duration
	Holders int64

	Observer Observer
	Logger   *slog.Logger
}

// Validate returns a [*core.InvalidError] for the first wrong option.
func (o LockOptions) Validate() error {
	_, err := parseTemplate(o.Key)
	switch {
	case (o.Key == "") == (o.KeyFrom == nil):
		return invalid("key", "or key_from is required, and not both")
	case o.Holders < 0 || o.Holders > core.MaxCount:
		return invalid("holders", "must be between 1 and 2^53")
	}
	return cmp.Or(err, checkDuration("wait", max(o.Wait, 0), core.MaxDuration), hold.CheckTTL("ttl", o.TTL))
}

// Lock lets one request at a time work on a resource, across every instance.
// The key is a template such as "order:{id}". Wildcards are known only after
// routing, so mount it on the route and not around the router.
func Lock(store core.Leases, key string) func(http.Handler) http.Handler {
	return LockWith(store, LockOptions{Key: key})
}

// LockWith is [Lock] with options. It panics on a wrong one.
func LockWith(store core.Leases, opts LockOptions) func(http.Handler) http.Handler {
	mustConstruct("Lock", store, opts.Validate())
	keyOf := opts.KeyFrom
	if keyOf == nil {
		template, _ := parseTemplate(opts.Key)
		keyOf = template.expand
	}
	terms := lock.Options{Wait: max(cmp.Or(opts.Wait, 10*time.Second), 0), TTL: opts.TTL, Holders: opts.Holders}
	rep := newReporter(opts.Observer, opts.Logger)

	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			event := Event{Middleware: KindLock, Outcome: "acquired", Key: keyOf(r)}
			event.Tenant, event.Caller = Identity(r.Context())
			held, refusal := takeLock(r.Context(), store, terms, &event)
			rep.report(r.Context(), event)
			if refusal != nil {
				NotRun(r.Context())
				refusal.Write(w)
				return
			}
			defer func() {
				if event.Err = held.Release(); errors.Is(event.Err, lock.ErrLost) {
					event.Outcome = "lost"
					rep.report(r.Context(), event)
				}
			}()
			next.ServeHTTP(w, r.WithContext(context.WithValue(held.Context(), fenceKey{}, held.Fence())))
		})
	}
}

// takeLock acquires the event's key, and notes in it what became of that.
func takeLock(ctx context.Context, store core.Leases, terms lock.Options, event *Event) (*lock.Lock, *problem.Problem) {
	if event.Key == "" {
		event.Outcome, event.Err = "error", errors.New("the request names no resource; is the middleware mounted on its route?")
		return nil, problem.New(problem.Misconfigured, "The route does not say which resource to lock.")
	}
	held, err := lock.Acquire(ctx, store, event.Key, terms)
	switch {
	case err == nil:
		return held, nil
	case errors.Is(err, core.ErrHeld), errors.Is(err, lock.ErrLost):
		event.Outcome = "busy"
		return nil, problem.New(problem.ResourceBusy, "The request was not run. Try again shortly.").After(time.Second)
	case errors.Is(err, context.Canceled):
		event.Outcome = "cancelled"
	default:
		event.Outcome, event.Err = "error", err
	}
	return nil, problem.FromStore(err)
}

type fenceKey struct{}

// Fence returns the fencing token of the innermost [Lock], or zero.
func Fence(ctx context.Context) core.Token {
	token, _ := ctx.Value(fenceKey{}).(core.Token)
	return token
}

// A keyTemplate is text and the names of wildcards, in turn.
type keyTemplate []string

func parseTemplate(key string) (keyTemplate, error) {
	var t keyTemplate
	for rest := key; ; {
		text, after, opened := strings.Cut(rest, "{")
		name, after, closed := strings.Cut(after, "}")
		if strings.Contains(text, "}") || opened && (!closed || name == "" || strings.Contains(name, "{")) {
			return nil, invalid("key", fmt.Sprintf("must have braces only around names, as in order:{id}, and is %q", key))
		}
		if !opened {
			return append(t, text), nil
		}
		t, rest = append(t, text, name), after
	}
}

// expand returns "" if the route lacks one of the wildcards.
func (t keyTemplate) expand(r *http.Request) string {
	var key strings.Builder
	for i, part := range t {
		if i%2 == 1 {
			if part = r.PathValue(part); part == "" {
				return ""
			}
		}
		key.WriteString(part)
	}
	return key.String()
}

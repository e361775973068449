// Package middleware gives an HTTP service idempotent replay, limits and a
// stampede-safe cache. Each constructor returns a func(http.Handler)
// http.Handler for any router, and takes a store: the embedded engine or the
// network client.
//
//	r.Use(auth, middleware.Identify(tenantAndCaller))
//	r.Use(middleware.Limit(store, "api"))
//	r.With(middleware.Idempotency(store)).Post("/orders", createOrder)
//	r.With(middleware.Cache(store, 30*time.Second)).Get("/catalog", listCatalog)
//
// Keep that order. Authentication must come before any replay, and limits
// first make replays and cache hits count.
//
// Constructors panic on a wrong option, so a mistake shows at start-up. Where
// options come from outside the program, call their Validate method first.
package middleware

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

// mustConstruct panics if a constructor was given no store or wrong options.
func mustConstruct(constructor string, store any, err error) {
	if store == nil {
		err = errors.Join(invalid("store", "is nil"), err)
	}
	if err != nil {
		panic(fmt.Errorf("middleware.%s: %w", constructor, err))
	}
}

// withDeadlineOf derives a context from parent that also has the deadline of
// client, if there is one. It is for handlers that outlive a client who hangs
// up, but not a deadline that the service has set.
func withDeadlineOf(parent, client context.Context) (context.Context, context.CancelFunc) {
	deadline, ok := client.Deadline()
	if !ok {
		return context.WithCancel(parent)
	}
	ctx, cancel := context.WithDeadline(parent, deadline)
	return ctx, func() {
		if cancel(); errors.Is(ctx.Err(), context.DeadlineExceeded) {
			// Our timer may have been the first of the two. Timeout middleware that found
			// its own context alive would let the handler's silence leave as a 200.
			select {
			case <-client.Done():
			case <-time.After(time.Second): // a detached context may have kept only its deadline
			}
		}
	}
}

func invalid(field, reason string) error {
	return &core.InvalidError{Field: field, Reason: reason}
}

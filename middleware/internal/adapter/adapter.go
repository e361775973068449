// Package adapter is what the middleware shares with its adapters for frameworks
// such as gin and echo. There a handler may leave its answer to error handling
// that runs only after the middleware has returned.
package adapter

import (
	"context"
	"net/http"
)

// A Client is the framework's writer as the middleware gets it. The adapter
// fills in the Outcome when the handler returns.
type Client struct {
	http.ResponseWriter
	Outcome
	Answered   bool // the middleware has written a status
	CanNote    bool // the adapter makes it so if the middleware sets Noted
	KeepsQuery bool // the handler reads the query that came, whatever the middleware makes of it

	// Sent, which the middleware may set, is told the status and each piece of the body as they
	// leave a framework that TellsSent. Until then, a status that it was given may still change.
	Sent      func(status int, body []byte)
	TellsSent bool
}

// An Outcome is what a handler has told its framework.
type Outcome struct {
	Failed bool // it reported an error

	// Status, unless zero, says that the handler has left its answer to the
	// framework, and is a guess. The adapter then keeps the middleware's writer in
	// place, and may call its WriteHeader more than once before the body.
	Status int

	// Noted says that the client gets Status if nobody writes another.
	Noted bool
}

// WriteHeader notes that the middleware has answered.
func (c *Client) WriteHeader(status int) {
	c.Answered = true
	c.ResponseWriter.WriteHeader(status)
}

// Unwrap lets [http.ResponseController] reach the connection.
func (c *Client) Unwrap() http.ResponseWriter { return c.ResponseWriter }

// A Call is one request's way through one middleware. C is the framework's context.
type Call[C any] struct {
	Context C
	Client  Client
	Next    http.HandlerFunc // runs what is inside the middleware
}

type callKey[C any] struct{}

// Of returns the call that r belongs to, or nil.
func Of[C any](r *http.Request) *Call[C] {
	call, _ := r.Context().Value(callKey[C]{}).(*Call[C])
	return call
}

// Request returns a copy of r that belongs to the call.
func (call *Call[C]) Request(r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), callKey[C]{}, call))
}

// Mount applies m once, since it may keep state, around the Next of whichever call it serves.
func Mount[C any](m func(http.Handler) http.Handler) http.Handler {
	return m(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { Of[C](r).Next(w, r) }))
}

// Discard takes the error page of a request that the middleware has answered already.
type Discard struct{}

// Header returns a map that nobody reads.
func (Discard) Header() http.Header { return http.Header{} }

// WriteHeader does nothing.
func (Discard) WriteHeader(int) {}

func (Discard) Write(p []byte) (int, error) { return len(p), nil }

// Flush does nothing.
func (Discard) Flush() {}

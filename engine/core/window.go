package core

import (
	"context"
	"time"
)

// Windows is a store that gives each window of a schedule to one caller.
// Package schedule is built on it.
type Windows interface {
	Leases

	// ClaimWindow takes a window together with the lease on key, and returns the
	// lease's token. The token is zero if the window was taken before. It fails
	// with [ErrHeld], leaving the window free, while the lease is another's.
	ClaimWindow(ctx context.Context, key string, claim WindowClaim) (Token, error)
}

// A WindowClaim asks for one window.
type WindowClaim struct {
	_ growing

	// Start names the window. It may be five minutes ahead of the store's clock at most.
	Start time.Time

	// ID is random, of 1 to 128 bytes. A claim that is repeated with the same
	// ID, because its answer was lost, gets the window that it already took.
	ID string

	TTL  time.Duration // of the lease
	Wait time.Duration // how long to wait for the lease
}

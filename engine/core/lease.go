package core

import (
	"context"
	"time"
)

// Leases is a store of locks and semaphores that expire unless renewed. The
// token of a lease is a fencing token: a resource that remembers the greatest token it
// has seen can refuse a holder that was paused past its time.
type Leases interface {
	// Acquire takes the lease, or fails with [ErrHeld].
	Acquire(ctx context.Context, key string, lease Lease) (Token, error)

	// RenewLease makes the lease last for ttl from now, or fails with [ErrNotOwner].
	RenewLease(ctx context.Context, key string, token Token, ttl time.Duration) error

	// ReleaseLease frees the lease, or fails with [ErrNotOwner].
	ReleaseLease(ctx context.Context, key string, token Token) error
}

// A Lease asks for a lock or a semaphore slot on a key.
type Lease struct {
	_ growing

	TTL     time.Duration // how long the lease lasts unless renewed
	Holders int64         // zero for an exclusive lease, else the size of a semaphore
	Wait    time.Duration // how long to wait for the lease
}

// Package core holds the types and interfaces that all parts of Penstock
// share. The embedded engine and the network client both implement [Limiter],
// [Replays], [Cache] and [Leases], so code written against them runs on either.
//
// An interface here never gains a method, so it is safe to implement or wrap:
// a new ability comes as a new interface. A struct may gain fields and a set of
// constants new values, so name the fields in literals.
//
// Durations count in whole milliseconds, rounded up. The package imports only
// the standard library.
package core

import (
	"strconv"
	"time"
)

// Bounds on input, the same in every protocol.
const (
	MaxKeySize    = 64 << 10 // bytes in a key or a tag
	MaxValueSize  = 16 << 20 // bytes in a cached value
	MaxResultSize = 4 << 20  // bytes in an idempotent result
	MaxCount      = 1 << 53  // the largest limit, burst or cost

	// MaxDuration bounds every period, lifetime and wait that has no tighter bound.
	MaxDuration = 100 * 365 * 24 * time.Hour
)

// A Token proves a claim on a key. Tokens are positive, stay below 2^53 and
// only grow, across restarts too, so a later holder always has a greater one.
// Zero means no token.
type Token int64

// String returns the token in decimal, as RESP and REST carry it.
func (t Token) String() string { return strconv.FormatInt(int64(t), 10) }

// A blank field of type growing rules out == and unkeyed literals, so that a
// struct of options can gain any field.
type growing [0]func()

package core

import (
	"context"
	"time"
)

// Replays is a store of idempotency records: it lets one caller run an
// operation and hands its result to everyone who asks again.
//
// The methods that take a token return [ErrNotOwner] once the record was taken
// over, settled, freed or has expired. A lapsed lock alone does not end
// ownership.
type Replays interface {
	// Begin claims key, or reports what became of an earlier claim.
	Begin(ctx context.Context, key string, req Request) (Claim, error)

	// Renew restarts the owner's lock.
	Renew(ctx context.Context, key string, token Token) error

	// Complete stores the result. Repeating it with the same result succeeds.
	Complete(ctx context.Context, key string, token Token, result []byte) error

	// Abort says that the attempt had no effect. The key goes back to what it
	// was before: free after a first attempt, unknown after a takeover.
	Abort(ctx context.Context, key string, token Token) error

	// Abandon says that the attempt ended with an unknown outcome, as if its
	// lock had lapsed.
	Abandon(ctx context.Context, key string, token Token) error
}

// Defaults and bounds of an idempotency record.
const (
	DefaultLock      = 30 * time.Second
	DefaultRetention = 24 * time.Hour
	MaxRetention     = 90 * 24 * time.Hour
)

// NoFingerprint is the fingerprint of requests that are told apart by key alone.
const NoFingerprint = "none"

// A Request asks to run an operation at most once.
type Request struct {
	_ growing

	// Fingerprint identifies what is asked for, in 1 to 128 bytes. The same key
	// with another fingerprint is a [Conflict].
	Fingerprint string

	// Lock is how long the owner may stay silent before the outcome counts as
	// unknown. It may not exceed Retention. Zero means [DefaultLock], or
	// Retention if that is shorter.
	Lock time.Duration

	// Retention is how long the result is kept: from the first claim, or from
	// its arrival if that took longer than Lock. Zero means [DefaultRetention].
	// Under [Hold], a record without a result is kept for [MaxRetention].
	Retention time.Duration

	// Wait is how long to wait for the outcome instead of answering [Pending].
	Wait time.Duration

	// OnUnknown is kept in the record by the first claim. Empty means [Hold].
	OnUnknown OnUnknown

	// ClaimID, up to 128 bytes, makes Begin safe to send again after a lost
	// reply: while that claim stands, the same ID gets the same token and a
	// fresh lock. Use a new ID for each attempt at the operation.
	ClaimID string

	// Credential, up to 128 bytes, is a digest of who asks. Where both the
	// record and the request have one, a mismatch is [OtherCredentials].
	Credential string

	// Method and Path tell an operator what was asked for. The first claim's are
	// kept, up to 32 and 256 bytes, and without any query.
	Method, Path string

	// Database, up to 128 bytes, names a database that commits the result with
	// the operation itself, and in which the caller holds the key's lock. So the
	// claim at once takes over an unfinished one with the same name, and no other
	// claim takes it over. It is not held unless it is abandoned.
	Database string

	// Resolver, up to 128 bytes, names who can say what became of the attempt: see
	// [Questions]. About, up to 1 MiB, is kept for it until there is a result.
	// A request with a Resolver that finds an unknown outcome may get the turn to
	// ask, and finds the key [Pending] while another caller has that turn.
	Resolver, About string

	// Peek makes Begin only look: it neither claims, takes over nor waits, and
	// answers [Unclaimed] for a free key.
	Peek bool

	// Keep, with Peek, makes a record that exists last at least this long from
	// now, up to [MaxRetention]. It is for a client that was told to come back later.
	Keep time.Duration
}

// OnUnknown says what follows an unknown outcome.
type OnUnknown string

// The choices for an unknown outcome.
const (
	Hold  OnUnknown = "hold"  // refuse retries until the owner returns or someone settles it
	Retry OnUnknown = "retry" // the next request takes over as a further attempt
)

// ClaimState is the answer to [Replays.Begin].
type ClaimState string

// The answers to [Replays.Begin].
const (
	Acquired         ClaimState = "acquired"          // run the operation, then complete or abort
	Pending          ClaimState = "pending"           // another caller is running it
	Completed        ClaimState = "completed"         // here is its result
	Conflict         ClaimState = "conflict"          // the key belongs to another request
	Unknown          ClaimState = "unknown"           // its owner went silent; it may have run
	OtherCredentials ClaimState = "other_credentials" // the key belongs to someone else
	Unclaimed        ClaimState = "unclaimed"         // there is no record; only for those who merely look
)

// A Claim is the state of a key as [Replays.Begin] found or made it.
type Claim struct {
	State   ClaimState
	Token   Token  // set when Acquired
	Attempt int    // set when Acquired: 1, or more after a takeover or a resolver's answer; when Unclaimed, the last spent number
	Result  []byte // set when Completed

	Question *Question // set when Unknown, if the caller is to ask its resolver
}

// A Record describes an idempotency key to whoever may have to settle it.
type Record struct {
	State ClaimState // [Unclaimed], [Pending], [Unknown] or [Completed]

	// AttemptID names the latest attempt, and is the token that its owner got.
	// Settling takes it, so that a decision about one attempt never hits a later one.
	AttemptID Token

	Method, Path string
}

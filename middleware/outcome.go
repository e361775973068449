package middleware

import "github.com/penstock-gateway/penstock/engine/core"

// The values of [Event.Outcome] for [KindIdempotency].
const (
	IdempotencySkipped          = "skipped"           // no key, so the handler ran without a claim
	IdempotencyRejected         = "rejected"          // a bad key or body
	IdempotencyStored           = "stored"            // the handler ran, and its answer is stored
	IdempotencyTooLarge         = "too_large"         // the handler ran, and its answer was too large to store
	IdempotencyReleased         = "released"          // the handler ran, and the key is free again
	IdempotencyUnknown          = "unknown"           // the handler ran, and nobody knows if it took effect
	IdempotencyLost             = "lost"              // the handler ran, but the key had been taken over or settled
	IdempotencyReplayed         = "replayed"          // a retry got the stored answer
	IdempotencyNotReplayable    = "not_replayable"    // a retry got 410
	IdempotencyInProgress       = "in_progress"       // the first request is still running
	IdempotencyHeld             = "held"              // the first request's outcome is unknown
	IdempotencyOtherCredentials = "other_credentials" // the key was first used with other credentials
	IdempotencyConflict         = "conflict"          // the key was first used for another request
	IdempotencyCancelled        = "cancelled"         // the client left before there was a claim
	IdempotencyError            = "error"             // the store failed, or holds something unreadable
	IdempotencyRenewFailed      = "renew_failed"      // the request's final event follows
	IdempotencyStoreSkipped     = "store_skipped"     // a transaction went on without the store; the final event follows
	IdempotencyDelayed          = "delayed"           // SaveWait ran out; the final event follows

	// What came of a question to a [Resolver]. If a retry prompted it, that request's final event follows.
	IdempotencyResolvedRan    = "resolved_ran"
	IdempotencyResolvedNotRun = "resolved_not_run"
	IdempotencyUnresolved     = "unresolved"    // the resolver gave no answer
	IdempotencyResolveError   = "resolve_error" // the store failed
)

// The values of [Event.Outcome] for [KindLimit], [KindReserve] and [KindShed].
const (
	LimitAllowed     = string(core.Allowed)
	LimitExempt      = string(core.Exempt)
	LimitWouldRefuse = string(core.WouldRefuse)
	LimitRefused     = string(core.Refused)
	LimitBlocked     = string(core.Blocked)
	LimitNotInPlan   = string(core.NotInPlan)
	LimitOutOfCredit = string(core.OutOfCredit)
	LimitError       = "error" // the store failed and the request did not pass

	// A later call for an admitted request failed.
	LimitRenewFailed      = "renew_failed"
	LimitReleaseFailed    = "release_failed"
	LimitCorrectionFailed = "correction_failed"

	// LimitUsageMissing follows an admitted request whose answer lacked the usage
	// that UsageHeaders or UsageJSON name, or broke off.
	LimitUsageMissing = "usage_missing"
)

// The values of [Event.Outcome] for [KindCache].
const (
	CacheHit           = "hit"
	CacheStale         = "stale"     // served while it is rebuilt
	CacheCollapsed     = "collapsed" // it waited for another request's answer
	CacheMiss          = "miss"
	CacheRevalidated   = "revalidated"    // the handler confirmed the copy
	CacheStaleIfError  = "stale_if_error" // the copy stood in for a failure or a wait that ran out
	CacheFailed        = "failed"         // the handler failed, and there was no copy
	CacheBusy          = "busy"           // the wait ran out, and there was no copy
	CacheBypass        = "bypass"
	CacheRefreshed     = "refreshed" // in the background
	CacheRefreshFailed = "refresh_failed"
	CacheStoreError    = "store_error"
)

// The values of [Event.Outcome] for [KindLock].
const (
	LockAcquired  = "acquired"
	LockLost      = "lost" // while the handler ran
	LockBusy      = "busy"
	LockCancelled = "cancelled"
	LockError     = "error"
)

// The values of [Event.Outcome] for [KindRevocation].
const (
	RevocationPassed  = "passed"
	RevocationRevoked = "revoked"
	RevocationError   = "error"
)

// The values of [Event.Outcome] for [KindAPIKey].
const (
	APIKeyPassed  = "passed"
	APIKeyRefused = "refused" // missing, wrong, revoked, expired or without a scope
	APIKeyError   = "error"
)

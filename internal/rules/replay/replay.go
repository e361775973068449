// Package replay holds the rules of an idempotency record, as pure functions of
// the record, a request and the time. Times and durations are milliseconds.
//
//	        Begin            Complete
//	free ─────────▶ pending ──────────▶ completed
//	  ▲    Abort     │   ▲                  ▲
//	  ├──────────────┤   │ Renew, or Begin  │ Complete,
//	  │  lock lapses,▼   │ with Retry       │ or Settle
//	  │  or Abandon  unknown ───────────────┘
//	  └─── Release ────┘
package replay

import (
	"bytes"

	"github.com/penstock-gateway/penstock/engine/core"
)

// A Request is a claim on a key.
type Request struct {
	Fingerprint []byte
	ClaimID     []byte
	Credential  []byte
	Lock        int64 // zero: last as long as the record, and never take over
	Retention   int64
	Retry       bool
}

// State returns Pending, Unknown or Completed for a record that is not free.
func (r *Record) State(now int64) core.ClaimState {
	switch {
	case r.Phase == Done:
		return core.Completed
	case r.Phase == Running && now < r.PendingUntil():
		return core.Pending
	default:
		return core.Unknown
	}
}

// PendingUntil returns when a running record stops being pending by itself.
func (r *Record) PendingUntil() int64 {
	switch {
	case r.Lock != 0:
		return r.LockedUntil
	case r.Expires != 0:
		return r.Expires
	default:
		return 1<<63 - 1
	}
}

// Begin answers a claim. The state is Acquired exactly when next must be stored.
// A new attempt has no owner yet, and the caller gives it one.
func Begin(r Record, req Request, now int64) (next Record, state core.ClaimState) {
	if r.Phase == Free {
		first := Record{
			Retry: req.Retry, Began: now, Expires: now + req.Retention,
			Fingerprint: req.Fingerprint, Credential: req.Credential,
		}
		return attempt(first, req, now), core.Acquired
	}
	// A stranger must not even learn whether the request is the same.
	if len(r.Credential) > 0 && len(req.Credential) > 0 && !bytes.Equal(r.Credential, req.Credential) {
		return r, core.OtherCredentials
	}
	if !bytes.Equal(r.Fingerprint, req.Fingerprint) {
		return r, core.Conflict
	}
	switch state = r.State(now); {
	case r.Phase == Running && len(req.ClaimID) > 0 && bytes.Equal(r.ClaimID, req.ClaimID):
		// The owner never heard that it won. This is its Renew.
		return relock(r, now), core.Acquired
	case state == core.Unknown && r.Retry && req.Lock != 0:
		return attempt(r, req, now), core.Acquired
	}
	return r, state
}

func attempt(r Record, req Request, now int64) Record {
	r.Attempt++
	r.Owner, r.ClaimID, r.Lock = nil, req.ClaimID, req.Lock
	return relock(r, now)
}

// relock restarts the lock. The record never expires under a live lock, or a
// retry could start while the owner is still at work.
func relock(r Record, now int64) Record {
	r.Phase = Running
	if r.Lock != 0 {
		r.LockedUntil = now + r.Lock
		if r.Expires != 0 {
			r.Expires = max(r.Expires, r.LockedUntil)
		}
	}
	return r
}

func (r *Record) ownedBy(owner []byte) bool {
	return len(r.Owner) > 0 && bytes.Equal(r.Owner, owner)
}

func (r *Record) openTo(owner []byte) bool { return r.Phase != Done && r.ownedBy(owner) }

// Renew restarts the owner's lock, even one that has lapsed.
func Renew(r Record, owner []byte, now int64) (Record, bool) {
	if !r.openTo(owner) {
		return r, false
	}
	return relock(r, now), true
}

// Complete stores the owner's result. The same result again also succeeds.
func Complete(r Record, owner, result []byte) (Record, bool) {
	if r.Phase == Done {
		return r, r.ownedBy(owner) && bytes.Equal(r.Result, result)
	}
	if !r.ownedBy(owner) {
		return r, false
	}
	return finish(r, result), true
}

func finish(r Record, result []byte) Record {
	r.Phase, r.Result, r.ClaimID, r.Lock, r.LockedUntil = Done, result, nil, 0, 0
	return r
}

// Abort undoes the owner's attempt. After a takeover the earlier attempt's
// outcome is unknown again, and its owner stays fenced out.
func Abort(r Record, owner []byte) (Record, bool) {
	if !r.openTo(owner) {
		return r, false
	}
	if r.Attempt == 1 {
		return Record{}, true
	}
	r.Phase, r.Owner, r.ClaimID = Abandoned, nil, nil
	r.Attempt--
	return r, true
}

// Abandon makes the outcome unknown at once. The owner may still return.
func Abandon(r Record, owner []byte) (Record, bool) {
	if !r.openTo(owner) {
		return r, false
	}
	r.Phase = Abandoned
	return r, true
}

// Settle gives an unknown outcome a result, and fences its owner out.
func Settle(r Record, result []byte, now int64) (Record, bool) {
	if r.Phase == Free || r.State(now) != core.Unknown {
		return r, false
	}
	r.Owner = nil
	return finish(r, result), true
}

// Release frees a key whose outcome is unknown.
func Release(r Record, now int64) (Record, bool) {
	if r.Phase == Free || r.State(now) != core.Unknown {
		return r, false
	}
	return Record{}, true
}

// Resume gives a fresh lock to a record that was pending when the store
// stopped, since its owner had nobody to renew with.
func Resume(r Record, stopped, now int64) (Record, bool) {
	if r.Lock == 0 || r.State(stopped) != core.Pending {
		return r, false
	}
	return relock(r, now), true
}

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
	"cmp"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
)

const maxRetention = int64(core.MaxRetention / time.Millisecond)

// How many bytes of a method and a path are kept.
const (
	maxMethod = 32
	maxPath   = 256
)

// A Request is a claim on a key.
type Request struct {
	Fingerprint []byte
	ClaimID     []byte
	Credential  []byte
	Database    []byte
	Lock        int64 // zero: last as long as the record, and never take over
	Retention   int64
	Retry       bool

	Method, Path    string
	Resolver, About string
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

// Peek returns what a request finds under its key.
func Peek(r Record, req Request, now int64) core.ClaimState {
	switch {
	case r.Phase == Free:
		return core.Unclaimed
	// A stranger must not even learn whether the request is the same.
	case len(r.Credential) > 0 && len(req.Credential) > 0 && !bytes.Equal(r.Credential, req.Credential):
		return core.OtherCredentials
	case !bytes.Equal(r.Fingerprint, req.Fingerprint):
		return core.Conflict
	}
	return r.State(now)
}

// Keep makes a record last until a time, whatever result it gets, and reports
// whether that changed it. It adds a little, so that asking again changes nothing.
func Keep(r Record, until int64) (Record, bool) {
	const slack = 2000
	certain := r.Expires
	if r.Phase != Done {
		certain = max(r.Began+r.Retention, r.KeptUntil)
	}
	if r.Phase == Free || r.Expires == 0 || until <= certain {
		return r, false
	}
	r.KeptUntil = until + slack
	r.Expires = max(r.Expires, r.KeptUntil)
	return r, true
}

// Begin answers a claim. The state is Acquired exactly when next must be stored.
// A new attempt has no owner and no ID yet, and the caller gives it both.
func Begin(r Record, req Request, now int64) (next Record, state core.ClaimState) {
	if r.supersededBy(req) {
		r, _ = Abort(r, r.Owner)
	}
	if r.Phase == Free {
		path, _, _ := strings.Cut(req.Path, "?") // a query may hold secrets
		first := Record{
			Retry: req.Retry, Began: now, Expires: now + req.Retention, Retention: req.Retention,
			Fingerprint: req.Fingerprint, Credential: req.Credential,
			Method: []byte(req.Method[:min(len(req.Method), maxMethod)]), Path: []byte(path[:min(len(path), maxPath)]),
			Attempt: r.Spent, Spent: r.Spent,
		}
		if req.Resolver != "" {
			first.Resolver, first.About = []byte(req.Resolver), []byte(req.About)
		}
		return hold(attempt(first, req, now)), core.Acquired
	}
	switch state = Peek(r, req, now); {
	case state == core.OtherCredentials || state == core.Conflict:
	case r.Phase == Running && len(req.ClaimID) > 0 && bytes.Equal(r.ClaimID, req.ClaimID):
		// The owner never heard that it won. This is its Renew.
		return relock(r, now), core.Acquired
	case state == core.Unknown && r.Retry && req.Lock != 0 && len(r.Database) == 0:
		return attempt(r, req, now), core.Acquired
	}
	return r, state
}

// supersededBy reports whether req holds the database lock that r's owner had,
// which proves that the owner is no longer at work.
func (r *Record) supersededBy(req Request) bool {
	return r.Phase == Running && len(r.Database) > 0 && bytes.Equal(r.Database, req.Database) &&
		(len(req.ClaimID) == 0 || !bytes.Equal(r.ClaimID, req.ClaimID))
}

func attempt(r Record, req Request, now int64) Record {
	r.Attempt++
	r.Owner, r.ClaimID, r.Lock, r.Database = nil, req.ClaimID, req.Lock, req.Database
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

// held reports whether retries are refused if the outcome is, or becomes, unknown.
func (r *Record) held() bool {
	return (r.Phase == Running || r.Phase == Abandoned) && !r.Retry && r.Lock != 0 && len(r.Database) == 0
}

// hold keeps a held record for the greatest retention. That is done from its
// claim on, because a lock lapses without any write.
func hold(r Record) Record {
	if r.held() && r.Expires != 0 {
		r.Expires = max(r.Expires, r.Began+maxRetention)
	}
	return r
}

// Upgrade holds a record that was stored without details, and so was due to
// expire at the end of its retention. It reports whether r is one.
func Upgrade(r Record) (Record, bool) {
	if !r.held() || r.Retention != 0 || r.Expires == 0 {
		return r, false
	}
	r.Retention = min(max(r.Expires-r.Began, r.Lock), maxRetention)
	return hold(r), true
}

// UnknownFrom returns from when the record needs settling, unless it changes
// first. It reports false for one that never will.
func (r *Record) UnknownFrom() (int64, bool) {
	if r.Phase == Abandoned {
		return 0, r.held()
	}
	return r.LockedUntil, r.held()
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
func Complete(r Record, owner, result []byte, now int64) (Record, bool) {
	if r.Phase == Done {
		return r, r.ownedBy(owner) && bytes.Equal(r.Result, result)
	}
	if !r.ownedBy(owner) {
		return r, false
	}
	return finish(r, result, now), true
}

// finish stores a result. The retention counts from the first claim if that was
// answered within its first lock, and otherwise from now, so that a client
// which has been kept waiting has as long to fetch the answer as any other.
func finish(r Record, result []byte, now int64) Record {
	if r.Lock != 0 && r.Expires != 0 {
		retention, from := cmp.Or(r.Retention, r.Expires-r.Began), r.Began
		if r.Phase == Abandoned || r.Attempt > r.Spent+1 || now >= r.Began+r.Lock {
			from = now
		}
		r.Expires = max(from+retention, r.KeptUntil)
	}
	r.Phase, r.Result, r.ClaimID, r.Lock, r.LockedUntil = Done, result, nil, 0, 0
	r.Spent, r.Resolver, r.About, r.AskedUntil, r.Asks = r.free().Spent, nil, nil, 0, 0
	return r
}

// Abort undoes the owner's attempt. After a takeover the earlier attempt's
// outcome is unknown again, and its owner stays fenced out.
func Abort(r Record, owner []byte) (Record, bool) {
	if !r.openTo(owner) {
		return r, false
	}
	if r.Attempt == r.Spent+1 {
		return r.free(), true
	}
	r.Phase, r.Owner, r.ClaimID, r.Database = Abandoned, nil, nil, nil
	r.Attempt--
	return r, true
}

// Abandon makes the outcome unknown at once. The owner may still return.
func Abandon(r Record, owner []byte) (Record, bool) {
	if !r.openTo(owner) {
		return r, false
	}
	if len(r.Database) > 0 {
		r.Spent = r.Attempt // the database holds the key too, and must tell a freed record from a lost one
	}
	r.Phase, r.Database = Abandoned, nil // it may have had an effect that no database knows of
	return hold(r), true
}

// is reports whether the record is in a state, and id names its latest attempt.
func (r *Record) is(state core.ClaimState, id core.Token, now int64) bool {
	return r.Phase != Free && r.AttemptID == id && r.State(now) == state
}

// Settle gives the unknown outcome of attempt id a result, and fences its owner out.
func Settle(r Record, id core.Token, result []byte, now int64) (Record, bool) {
	if !r.is(core.Unknown, id, now) {
		return r, false
	}
	r.Owner = nil
	return finish(r, result, now), true
}

// Release frees a key whose latest attempt is id and is in the given state.
func Release(r Record, id core.Token, state core.ClaimState, now int64) (Record, bool) {
	if !r.is(state, id, now) {
		return r, false
	}
	return r.free(), true
}

// Resume gives a fresh lock to a record that was pending when the store
// stopped, since its owner had nobody to renew with.
func Resume(r Record, stopped, now int64) (Record, bool) {
	if r.Lock == 0 || r.State(stopped) != core.Pending {
		return r, false
	}
	return relock(r, now), true
}

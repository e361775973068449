package ops

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/stats"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/rules/replay"
	"github.com/penstock-gateway/penstock/internal/store/backend"
	"github.com/penstock-gateway/penstock/internal/store/share"
)

// Begin claims an idempotency key, or reports what became of an earlier claim.
// With a wait budget it parks while the record is pending.
func Begin(tx backend.Tx, key []byte, req core.Request, budget *backend.WaitBudget) (core.Claim, error) {
	return BeginWithin(tx, key, req, budget, 0)
}

// BeginWithin is [Begin] for a caller that asks again if the result is longer than
// maxSize, unless that is zero. Only the second time counts as a replay.
func BeginWithin(tx backend.Tx, key []byte, req core.Request, budget *backend.WaitBudget, maxSize int) (core.Claim, error) {
	retention := cmp.Or(req.Retention, core.DefaultRetention)
	lock := cmp.Or(req.Lock, min(core.DefaultLock, retention))
	if err := checkRequest(req, lock, retention); err != nil {
		return core.Claim{}, err
	}
	old, err := LoadRecord(tx, key)
	if err != nil {
		return core.Claim{}, err
	}
	var room [4][maxLabel]byte // so that a claim allocates nothing
	asked := replay.Request{
		Fingerprint: append(room[0][:0], req.Fingerprint...),
		ClaimID:     append(room[1][:0], req.ClaimID...),
		Credential:  append(room[2][:0], req.Credential...),
		Database:    append(room[3][:0], req.Database...),
		Lock:        timing.Millis(lock),
		Retention:   timing.Millis(retention),
		Retry:       req.OnUnknown == core.Retry,
		Method:      req.Method,
		Path:        req.Path,
		Resolver:    req.Resolver,
		About:       req.About,
	}
	if req.Peek {
		return peek(tx, key, old, asked, req.Keep)
	}
	r, state := replay.Begin(old, asked, tx.Now())
	until := old.PendingUntil()
	if state == core.Unknown {
		if r, state = replay.Ask(r, asked, tx.Now()); state == core.Acquired {
			return askOnRetry(tx, key, &r)
		}
		until = r.AskedUntil
	}
	switch {
	case state == core.Acquired:
		return grant(tx, key, r)
	case state == core.Pending && budget.Park(tx, key, req.Wait, until):
		return core.Claim{State: state}, nil
	case state == core.Completed && maxSize > 0 && len(old.Result) > maxSize:
		return core.Claim{State: state, Result: old.Result}, nil
	}
	return deny(tx, state, old.Result), nil
}

// peek answers a request that claims nothing, and keeps its record for a time.
func peek(tx backend.Tx, key []byte, r replay.Record, req replay.Request, keep time.Duration) (core.Claim, error) {
	claim := core.Claim{State: replay.Peek(r, req, tx.Now())}
	switch claim.State {
	case core.Completed:
		claim.Result = r.Result
	case core.Unclaimed:
		claim.Attempt = int(r.Spent)
	}
	kept, changed := replay.Keep(r, tx.Now()+timing.Millis(keep))
	if keep == 0 || !changed {
		return claim, nil
	}
	claim.Result = bytes.Clone(claim.Result) // the write may reuse its bytes
	return claim, storeRecord(tx, key, &kept)
}

// deny answers a claim on a key that is taken.
func deny(tx backend.Tx, state core.ClaimState, result []byte) core.Claim {
	switch state {
	case core.Completed:
		tx.Note(stats.ClaimReplayed)
		return core.Claim{State: state, Result: result}
	case core.Pending:
		tx.Note(stats.ClaimPending)
	case core.Unknown:
		tx.Note(stats.ClaimUnknown)
	default:
		tx.Note(stats.ClaimConflict)
	}
	return core.Claim{State: state}
}

// grant stores an attempt under a new token, or the one it already has.
func grant(tx backend.Tx, key []byte, r replay.Record) (core.Claim, error) {
	var digits [20]byte
	var token core.Token
	for _, digit := range r.Owner {
		token = token*10 + core.Token(digit-'0')
	}
	if token == 0 {
		token = tx.Token()
	}
	r.Owner, r.AttemptID = ownerOf(digits[:0], token), token
	if err := storeRecord(tx, key, &r); err != nil {
		return core.Claim{}, err
	}
	tx.Note(stats.ClaimAcquired)
	return core.Claim{State: core.Acquired, Token: token, Attempt: int(r.Attempt)}, nil
}

func checkRequest(req core.Request, lock, retention time.Duration) error {
	switch {
	case req.OnUnknown != "" && req.OnUnknown != core.Hold && req.OnUnknown != core.Retry:
		return invalid("on_unknown", "must be hold or retry")
	case req.Keep != 0 && !req.Peek:
		return invalid("keep", "needs peek")
	case req.Keep > core.MaxRetention:
		return invalid("keep", "must be at most 90 days")
	case retention > 0 && lock > retention:
		return invalid("lock", "must not exceed the retention")
	}
	return cmp.Or(
		checkSize("fingerprint", len(req.Fingerprint), 1, maxLabel),
		checkSize("claim_id", len(req.ClaimID), 0, maxLabel),
		checkSize("credential", len(req.Credential), 0, maxLabel),
		checkSize("database", len(req.Database), 0, maxLabel),
		checkSize("resolver", len(req.Resolver), 0, maxLabel),
		checkSize("about", len(req.About), 0, maxAbout),
		checkRetention("retention", retention),
		checkLife("lock", lock),
		checkSpan("wait", req.Wait),
		checkSpan("keep", req.Keep),
	)
}

func checkRetention(field string, d time.Duration) error {
	if d > core.MaxRetention {
		return invalid(field, "must be at most 90 days")
	}
	return checkLife(field, d)
}

// ownerOf names a token's holder by its digits, so that one record serves both
// callers that hold a token and callers that bring their own owner.
func ownerOf(buf []byte, token core.Token) []byte { return strconv.AppendInt(buf, int64(token), 10) }

// Renew restarts the lock of token's record.
func Renew(tx backend.Tx, key []byte, token core.Token) error {
	var digits [20]byte
	return revise(tx, key, core.ErrNotOwner, func(r replay.Record) (replay.Record, bool) {
		return replay.Renew(r, ownerOf(digits[:0], token), tx.Now())
	})
}

// Complete stores the result of token's attempt. Of an HTTP answer that its owner
// has no room for, it keeps the status.
func Complete(tx backend.Tx, key []byte, token core.Token, result []byte) error {
	if err := checkResult(result); err != nil {
		return err
	}
	var digits [20]byte
	owner := ownerOf(digits[:0], token)
	complete := func(result []byte) error {
		return revise(tx, key, core.ErrNotOwner, func(r replay.Record) (replay.Record, bool) {
			return replay.Complete(r, owner, result, tx.Now())
		})
	}
	err := complete(result)
	if err == nil {
		return nil
	}
	// A request that has run must not be left without an outcome for want of room.
	answer, notResponse := format.ParseResponse(result)
	if notResponse != nil {
		return err
	}
	answer.TooLarge = true
	switch old, _ := LoadRecord(tx, key); {
	case old.Phase == replay.Done: // the repeat of a call that may have stored only the status
	case !errors.Is(err, backend.ErrNoRoom):
		return err
	case share.Rejected(key, result) || len(old.Database) > 0: // it had no effect, or the database has the answer
		return Abort(tx, key, token)
	}
	return complete(answer.Append(nil))
}

// Abort undoes token's attempt.
func Abort(tx backend.Tx, key []byte, token core.Token) error {
	var digits [20]byte
	return revise(tx, key, core.ErrNotOwner, func(r replay.Record) (replay.Record, bool) {
		return replay.Abort(r, ownerOf(digits[:0], token))
	})
}

// Abandon makes the outcome of token's attempt unknown.
func Abandon(tx backend.Tx, key []byte, token core.Token) error {
	var digits [20]byte
	return revise(tx, key, core.ErrNotOwner, func(r replay.Record) (replay.Record, bool) {
		return replay.Abandon(r, ownerOf(digits[:0], token))
	})
}

// Inspect describes the record of key.
func Inspect(tx backend.Tx, key []byte) (core.Record, error) {
	r, err := LoadRecord(tx, key)
	switch {
	case err != nil:
		return core.Record{}, err
	case r.Phase == replay.Free:
		return core.Record{State: core.Unclaimed}, nil
	}
	return core.Record{State: r.State(tx.Now()), AttemptID: r.AttemptID, Method: string(r.Method), Path: string(r.Path)}, nil
}

// Settle gives the unknown outcome of an attempt a result.
func Settle(tx backend.Tx, key []byte, attempt core.Token, result []byte) error {
	if err := checkResult(result); err != nil {
		return err
	}
	if inDatabase(tx, key, core.Unknown) {
		return invalid("key", "needs no settling: the service's database knows the outcome, and a retry will get it")
	}
	return revise(tx, key, core.ErrNothingToSettle, func(r replay.Record) (replay.Record, bool) {
		return replay.Settle(r, attempt, result, tx.Now())
	})
}

// Free settles the unknown outcome of an attempt as not having happened.
func Free(tx backend.Tx, key []byte, attempt core.Token) error {
	return revise(tx, key, core.ErrNothingToSettle, func(r replay.Record) (replay.Record, bool) {
		return replay.Release(r, attempt, core.Unknown, tx.Now())
	})
}

// Forget frees a key that an attempt has completed, so that a retry runs again.
func Forget(tx backend.Tx, key []byte, attempt core.Token) error {
	if inDatabase(tx, key, core.Completed) {
		return invalid("key", "has its answer committed in the service's database, which would go on replaying it; send the request under a new key")
	}
	return revise(tx, key, core.ErrNothingToSettle, func(r replay.Record) (replay.Record, bool) {
		return replay.Release(r, attempt, core.Completed, tx.Now())
	})
}

// inDatabase reports whether key's record is in a state, and only mirrors what a database knows.
func inDatabase(tx backend.Tx, key []byte, state core.ClaimState) bool {
	r, err := LoadRecord(tx, key)
	return err == nil && len(r.Database) > 0 && r.State(tx.Now()) == state
}

// BeginAs is [Begin] for a caller that names its own owner. Its claim lasts as
// long as the record, and it never takes over.
func BeginAs(tx backend.Tx, key, fingerprint, owner []byte, ttl time.Duration) (core.Claim, error) {
	if err := cmp.Or(checkOwner(fingerprint, owner), checkRetention("ttl", ttl)); err != nil {
		return core.Claim{}, err
	}
	old, err := LoadRecord(tx, key)
	if err != nil {
		return core.Claim{}, err
	}
	r, state := replay.Begin(old, replay.Request{Fingerprint: fingerprint, Retention: timing.Millis(ttl)}, tx.Now())
	if state != core.Acquired {
		return deny(tx, state, old.Result), nil
	}
	r.Owner, r.AttemptID = owner, tx.Token()
	if err := storeRecord(tx, key, &r); err != nil {
		return core.Claim{}, err
	}
	tx.Note(stats.ClaimAcquired)
	return core.Claim{State: state, Attempt: int(r.Attempt)}, nil
}

// CompleteAs is [Complete] for a claim of [BeginAs].
func CompleteAs(tx backend.Tx, key, fingerprint, owner, result []byte) error {
	if err := cmp.Or(checkOwner(fingerprint, owner), checkResult(result)); err != nil {
		return err
	}
	return revise(tx, key, core.ErrNotOwner, func(r replay.Record) (replay.Record, bool) {
		r, ok := replay.Complete(r, owner, result, tx.Now())
		return r, ok && bytes.Equal(r.Fingerprint, fingerprint)
	})
}

// AbortAs is [Abort] for a claim of [BeginAs].
func AbortAs(tx backend.Tx, key, fingerprint, owner []byte) error {
	if err := checkOwner(fingerprint, owner); err != nil {
		return err
	}
	return revise(tx, key, core.ErrNotOwner, func(r replay.Record) (replay.Record, bool) {
		next, ok := replay.Abort(r, owner)
		return next, ok && bytes.Equal(r.Fingerprint, fingerprint)
	})
}

func checkOwner(fingerprint, owner []byte) error {
	return cmp.Or(checkSize("fingerprint", len(fingerprint), 1, maxLabel), checkSize("owner", len(owner), 1, maxLabel))
}

func checkResult(result []byte) error {
	return checkSize("result", len(result), 0, core.MaxResultSize)
}

// LoadRecord returns the idempotency record of key, which is free if there is none.
func LoadRecord(tx backend.Tx, key []byte) (replay.Record, error) {
	v, err := get(tx, key, backend.Record)
	if err != nil || v.Kind == backend.None {
		return replay.Record{}, err
	}
	r, err := replay.Decode(v.Data, v.Expires)
	r, _ = replay.Upgrade(r)
	return r, err
}

func storeRecord(tx backend.Tx, key []byte, r *replay.Record) error {
	if r.Phase == replay.Free && r.Spent == 0 {
		return remove(tx, key)
	}
	durability := backend.Synced
	if r.Phase == replay.Running && len(r.Database) > 0 {
		durability = backend.Lazy // the database's lock is the real claim
	}
	data := r.Append(tx.Scratch())
	if err := tx.AdmitRecord(key, data, durability); err != nil {
		return err
	}
	tx.Put(key, backend.Value{Kind: backend.Record, Expires: r.Expires, Data: data}, durability)
	return nil
}

// revise stores what rule makes of key's record, or returns refusal.
func revise(tx backend.Tx, key []byte, refusal error, rule func(replay.Record) (replay.Record, bool)) error {
	old, err := LoadRecord(tx, key)
	if err != nil {
		return err
	}
	r, ok := rule(old)
	switch {
	case !ok:
		return refusal
	case old.Phase == replay.Done && r.Phase == replay.Done: // a repeat of what is stored
		backend.Confirm(tx, key)
		return nil
	}
	return storeRecord(tx, key, &r)
}

// Resume returns what a value becomes when a store that stopped starts again:
// a record that was pending gets a fresh lock, and one without details is upgraded.
func Resume(v backend.Value, stopped, now int64) (backend.Value, bool) {
	if v.Kind != backend.Record {
		return v, false
	}
	r, err := replay.Decode(v.Data, v.Expires)
	if err != nil {
		return v, false
	}
	r, upgraded := replay.Upgrade(r)
	if r, resumed := replay.Resume(r, stopped, now); resumed || upgraded {
		return backend.Value{Kind: backend.Record, Expires: r.Expires, Data: r.Append(nil)}, true
	}
	return v, false
}

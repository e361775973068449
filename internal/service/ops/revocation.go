package ops

import (
	"cmp"
	"strconv"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// Revocations are plain strings, so that code which already keeps a blacklist
// with SET and EXISTS shares this one.
const (
	tokenPrefix   = "blacklist:"
	subjectPrefix = "blacklist-subject:" // holds the cutoff in Unix milliseconds

	// maxClaim bounds an ID or subject, so that its key is within bounds.
	maxClaim = core.MaxKeySize / 2
)

// TokenKey returns the key that revokes the token with an ID.
func TokenKey(id string) []byte { return []byte(tokenPrefix + id[:min(len(id), maxClaim)]) }

// SubjectKey returns the key that revokes a subject's tokens.
func SubjectKey(subject string) []byte {
	return []byte(subjectPrefix + subject[:min(len(subject), maxClaim)])
}

// revocationMargin is how long a token stays listed after it seems to have
// expired. Its expiry is a date by the issuer's clock, verifiers allow leeway,
// and the store's clock may be wrong now or be set back later.
const revocationMargin = 24 * time.Hour

// RevokeToken lists a token until it has surely expired. The caller declares its [TokenKey].
func RevokeToken(tx backend.Tx, id string, expires time.Time) error {
	if err := checkSize("id", len(id), 1, maxClaim); err != nil {
		return err
	}
	var until int64
	if !expires.IsZero() {
		left := expires.Sub(time.UnixMilli(min(tx.Wall(), tx.Now()))) // Now has followed no jump
		until = tx.Now() + timing.Millis(min(max(left, 0), core.MaxDuration)+revocationMargin)
	}
	return revoke(tx, TokenKey(id), []byte("1"), until)
}

// RevokeSubject moves a subject's cutoff on. The caller declares its [SubjectKey].
func RevokeSubject(tx backend.Tx, subject string, cutoff core.Cutoff) error {
	if err := cmp.Or(checkSize("subject", len(subject), 1, maxClaim), checkSpan("keep", cutoff.Keep)); err != nil {
		return err
	}
	before := tx.Wall() + 1 // Wall is rounded down
	if !cutoff.Before.IsZero() {
		// A cutoff cannot be taken back, so a slip of the unit must not lock anyone out.
		if cutoff.Before.After(time.UnixMilli(before).Add(time.Hour)) {
			return invalid("before", "must be at most an hour ahead of the store's clock")
		}
		before = cutoff.Before.Add(time.Millisecond - 1).UnixMilli()
	}
	key := SubjectKey(subject)
	old, found, err := loadCutoff(tx, key)
	if err != nil {
		return err
	}
	if found {
		before = max(before, old)
	}
	var until int64
	if cutoff.Keep > 0 {
		until = tx.Now() + timing.Millis(cutoff.Keep)
	}
	return revoke(tx, key, strconv.AppendInt(nil, before, 10), until)
}

// revoke stores a revocation that lasts at least as long as the one it replaces.
func revoke(tx backend.Tx, key, data []byte, until int64) error {
	if old := tx.Get(key); old.Kind != backend.None {
		if _, ok := Text(old); !ok {
			return core.ErrWrongType
		}
		if old.Expires == 0 || until != 0 && until < old.Expires {
			until = old.Expires
		}
	}
	if err := tx.Admit(key, backend.String, backend.Synced); err != nil {
		return err
	}
	tx.Put(key, backend.Value{Kind: backend.String, Expires: until, Data: data}, backend.Synced)
	return nil
}

// Revoked reports whether a token must be refused. The caller declares its
// [TokenKey] and [SubjectKey].
func Revoked(tx backend.Tx, token core.TokenClaims) (bool, error) {
	if err := cmp.Or(checkSize("id", len(token.ID), 0, maxClaim), checkSize("subject", len(token.Subject), 0, maxClaim)); err != nil {
		return false, err
	}
	if !token.Expires.IsZero() && !token.Expires.After(time.UnixMilli(tx.Wall())) {
		return true, nil
	}
	if token.ID != "" && tx.Get(TokenKey(token.ID)).Kind != backend.None {
		return true, nil
	}
	if token.Subject == "" {
		return false, nil
	}
	before, found, err := loadCutoff(tx, SubjectKey(token.Subject))
	return found && (token.IssuedAt.IsZero() || token.IssuedAt.Before(time.UnixMilli(before))), err
}

func loadCutoff(tx backend.Tx, key []byte) (before int64, found bool, err error) {
	v := tx.Get(key)
	if v.Kind == backend.None {
		return 0, false, nil
	}
	text, _ := Text(v)
	if before, err = strconv.ParseInt(string(text), 10, 64); err != nil {
		return 0, false, core.ErrWrongType
	}
	return before, true, nil
}

package core

import (
	"context"
	"time"
)

// Revocations is a store of access tokens that must no longer be accepted.
type Revocations interface {
	// RevokeToken refuses the token with this ID until it expires, or for good
	// if expires is zero. A revocation is never shortened.
	RevokeToken(ctx context.Context, id string, expires time.Time) error

	// RevokeSubject refuses the subject's tokens that were issued before a time.
	RevokeSubject(ctx context.Context, subject string, cutoff Cutoff) error

	// Revoked reports whether a token must be refused. So must one that has
	// expired by the store's clock, since its revocation is forgotten then.
	Revoked(ctx context.Context, token TokenClaims) (bool, error)
}

// A Cutoff says which of a subject's tokens to refuse. Neither of its ends ever
// moves back.
type Cutoff struct {
	_ growing

	Before time.Time     // zero means now, by the store's clock
	Keep   time.Duration // at least the longest life of a token; zero means for good
}

// TokenClaims are the parts of a verified token that revocation goes by. Any may be
// missing. A token without IssuedAt is older than every cutoff.
type TokenClaims struct {
	ID       string    // jti
	Subject  string    // sub
	IssuedAt time.Time // iat
	Expires  time.Time // exp
}

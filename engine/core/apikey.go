package core

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// The errors of API keys. Test for them with [errors.Is].
var (
	// ErrUnknownAPIKey means that a secret is wrong, revoked or expired, or that
	// the tenant has no key with an ID.
	ErrUnknownAPIKey = errors.New("penstock: unknown API key")

	// ErrAPIKeyExists means that the namespace already has a key with that secret.
	ErrAPIKeyExists = errors.New("penstock: API key exists")
)

// An APIKeyVerifier knows the keys that the customers of an API send to it.
type APIKeyVerifier interface {
	// VerifyAPIKey returns the key that has this secret, or [ErrUnknownAPIKey].
	// The answer is less than a second old. The caller must not change its Scopes.
	VerifyAPIKey(ctx context.Context, secret string) (APIKey, error)
}

// APIKeys is a store of customers' keys. It keeps only digests of their secrets.
type APIKeys interface {
	APIKeyVerifier

	// CreateAPIKey stores a key. Only its result has the secret.
	CreateAPIKey(ctx context.Context, key NewAPIKey) (APIKey, error)

	// ListAPIKeys returns up to most of a tenant's keys, oldest first, and what
	// to give as after for more. The first page has no after, and the last no next.
	ListAPIKeys(ctx context.Context, tenant, after string, most int) (keys []APIKey, next string, err error)

	// RotateAPIKey creates a key like the one with this ID, which then works for
	// no longer than keep.
	RotateAPIKey(ctx context.Context, tenant, id string, keep time.Duration) (APIKey, error)

	// RevokeAPIKey deletes a key. Every process refuses it within a second.
	RevokeAPIKey(ctx context.Context, tenant, id string) error
}

// An APIKey is what a store knows of a customer's key.
type APIKey struct {
	ID     string
	Tenant string
	Caller string // never empty
	Name   string
	Scopes []string
	Prefix string // the start of the secret, by which its owner knows it
	Secret string // set only by the call that generated it

	Created  time.Time
	Expires  time.Time // zero means never
	LastUsed time.Time // to about a minute; zero means never
}

// A NewAPIKey is a key to create.
type NewAPIKey struct {
	Tenant string
	Name   string // for people; it need not be unique

	// Caller is who the key stands for within the tenant. Empty means the key's
	// ID, which the keys that replace it by rotation keep as their caller.
	Caller string

	Scopes  []string
	Expires time.Time // zero means never

	// SHA256, in hex, imports a secret that exists elsewhere. Prefix may then
	// give the start of that secret.
	SHA256, Prefix string
}

// Bounds on an API key.
const (
	maxScopes      = 64
	maxScopeSize   = 128
	maxKeyNameSize = 200
	maxPrefixSize  = 16
	sha256HexSize  = 64
)

// Validate returns an [*InvalidError] for the first wrong field.
func (k NewAPIKey) Validate() error {
	for _, field := range []struct {
		name, value string
		least, most int
	}{
		{"tenant", k.Tenant, 1, MaxIdentitySize}, {"name", k.Name, 1, maxKeyNameSize},
		{"caller", k.Caller, 0, MaxIdentitySize}, {"prefix", k.Prefix, 0, maxPrefixSize},
	} {
		// A tenant and caller travel in headers, which lose the spaces around them.
		switch v := field.value; {
		case len(v) < field.least:
			return invalid(field.name, "must not be empty")
		case len(v) > field.most:
			return invalid(field.name, fmt.Sprintf("must be at most %d bytes", field.most))
		case !utf8.ValidString(v) || strings.ContainsFunc(v, unicode.IsControl) || v != strings.TrimSpace(v):
			return invalid(field.name, "must be UTF-8 without control characters, and neither start nor end with a space")
		}
	}
	switch {
	case k.SHA256 == "" && k.Prefix != "":
		return invalid("prefix", "is only for a key that is imported by its sha256")
	case k.SHA256 != "" && (len(k.SHA256) != sha256HexSize || strings.Trim(k.SHA256, "0123456789abcdefABCDEF") != ""):
		return invalid("sha256", "must be 64 hex digits")
	}
	return ValidateScopes(k.Scopes)
}

// ValidateScopes returns an [*InvalidError] unless an API key could have all of scopes.
func ValidateScopes(scopes []string) error {
	if len(scopes) > maxScopes {
		return invalid("scopes", fmt.Sprintf("must be at most %d", maxScopes))
	}
	foreign := func(c rune) bool { return c <= ' ' || c > '~' || c == '"' || c == '\\' } // as in RFC 6749
	for _, scope := range scopes {
		if scope == "" || len(scope) > maxScopeSize || strings.ContainsFunc(scope, foreign) {
			return invalid("scopes", fmt.Sprintf("must each be 1 to %d ASCII characters without spaces, quotes or backslashes", maxScopeSize))
		}
	}
	return nil
}

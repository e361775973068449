// Package jwtauth verifies JSON Web Tokens, so that a tenant or caller can be
// taken from a claim instead of from a header that the client might have made up.
package jwtauth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// DefaultLeeway is the usual allowance for clocks that differ.
const DefaultLeeway = 30 * time.Second

// maxToken bounds the bytes of a token.
const maxToken = 16 << 10

// The ways verification fails. Their text is fit to show to the client.
var (
	ErrNoToken = errors.New("the request has no bearer token")
	ErrInvalid = errors.New("the token is invalid")
	ErrNoKeys  = errors.New("the keys that verify tokens could not be fetched")
)

// Options says which tokens to accept. It needs Keys or URL.
type Options struct {
	Keys Keys
	URL  *url.URL // of a JSON Web Key Set

	Issuer   string        // the iss that tokens must have; empty accepts any
	Audience []string      // tokens must name one of these in aud; if empty, they must have no aud
	Leeway   time.Duration // allowed on exp, nbf and iat
	Header   string        // where the token is; empty means Authorization

	ExpOptional bool // accept a token that never expires

	Logger *slog.Logger     // told when URL cannot be fetched; nil discards
	Clock  func() time.Time // nil means time.Now
}

// A Verifier checks tokens. It is safe for concurrent use and needs no closing.
type Verifier struct {
	options    Options
	algorithms []jose.SignatureAlgorithm
	remote     *remote // nil with fixed keys
}

// New returns a Verifier. It fetches nothing until a token arrives.
func New(o Options) (*Verifier, error) {
	if (len(o.Keys) == 0) == (o.URL == nil) {
		return nil, errors.New("verifying tokens needs either keys or the URL of a key set")
	}
	o.Header = cmp.Or(o.Header, "Authorization")
	if o.Clock == nil {
		o.Clock = time.Now
	}
	v := &Verifier{options: o, algorithms: []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512,
		jose.ES256, jose.ES384, jose.ES512, jose.EdDSA, algEd25519, jose.HS256, jose.HS384, jose.HS512,
	}}
	if o.URL != nil {
		v.remote = &remote{url: o.URL, logger: cmp.Or(o.Logger, slog.New(slog.DiscardHandler)), now: o.Clock}
	}
	return v, nil
}

// Inherit lets v fall back on the keys that the Verifier it replaces has fetched
// from the same URL.
func (v *Verifier) Inherit(previous *Verifier) {
	if v.remote != nil && previous.remote != nil && v.remote.url.String() == previous.remote.url.String() {
		v.remote.inherit(previous.remote)
	}
}

// Authenticate verifies the token in a request's header.
func (v *Verifier) Authenticate(ctx context.Context, header http.Header) (*Token, error) {
	values := header.Values(v.options.Header)
	if len(values) > 1 {
		// The service behind might believe the other one.
		return nil, invalid("the " + v.options.Header + " header is repeated")
	}
	if len(values) == 0 || values[0] == "" {
		return nil, ErrNoToken
	}
	scheme, raw, found := strings.Cut(values[0], " ")
	if !found {
		return v.Verify(ctx, values[0])
	}
	if !strings.EqualFold(scheme, "Bearer") {
		return nil, ErrNoToken
	}
	return v.Verify(ctx, strings.TrimSpace(raw))
}

// Verify checks a token's signature, times, issuer and audience.
func (v *Verifier) Verify(ctx context.Context, raw string) (*Token, error) {
	if len(raw) > maxToken {
		return nil, invalid("it is longer than 16 KiB")
	}
	signed, err := jose.ParseSignedCompact(raw, v.algorithms)
	if unexpected, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
		return nil, invalid(fmt.Sprintf("its algorithm %.32q is not supported", unexpected.Got))
	} else if err != nil {
		return nil, invalid("it is not a signed JWT")
	}
	keys, err := v.keysFor(ctx, signed.Signatures[0].Header)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		if payload, err := signed.Verify(verifierOf(key)); err == nil {
			return v.accept(payload)
		}
	}
	return nil, invalid("no trusted key signed it")
}

func (v *Verifier) keysFor(ctx context.Context, header jose.Header) (Keys, error) {
	if v.remote != nil {
		return v.remote.named(ctx, header)
	}
	return v.options.Keys.named(header), nil
}

// accept checks the claims of a token whose signature is good.
func (v *Verifier) accept(payload []byte) (*Token, error) {
	token, claims, err := parseClaims(payload)
	if err != nil {
		return nil, invalid("its claims are malformed")
	}
	expected := jwt.Expected{Issuer: v.options.Issuer, AnyAudience: v.options.Audience, Time: v.options.Clock()}
	switch err := claims.ValidateWithLeeway(expected, v.options.Leeway); {
	case err == nil && claims.Expiry == nil && !v.options.ExpOptional:
		return nil, invalid("it has no exp, so it would never expire")
	case err == nil && len(claims.Audience) > 0 && len(v.options.Audience) == 0: // RFC 7519, 4.1.3
		return nil, invalid("it names an audience, and this service has none configured")
	case err == nil:
		return token, nil
	case errors.Is(err, jwt.ErrExpired):
		return nil, invalid("it has expired")
	case errors.Is(err, jwt.ErrInvalidIssuer):
		return nil, invalid("it is from another issuer")
	case errors.Is(err, jwt.ErrInvalidAudience):
		return nil, invalid("it is for another audience")
	}
	return nil, invalid("its time has not come")
}

func invalid(why string) error { return fmt.Errorf("%w: %s", ErrInvalid, why) }

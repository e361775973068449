package gate

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/timing"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// APIKeyTimeout is how long verifying a key may take.
const APIKeyTimeout = 3 * time.Second

// An APIKeyRule is what a route asks of a request's API key.
type APIKeyRule struct {
	Optional bool     // a request without a key passes; one with a wrong key never does
	Scopes   []string // the key must have them all
}

// Check returns the request's key, which has no ID if there is none and need be
// none, or else the refusal. The error, which comes with a refusal, is for the log.
func (rule APIKeyRule) Check(ctx context.Context, store core.APIKeyVerifier, h http.Header, timeout time.Duration) (core.APIKey, *problem.Problem, error) {
	secret, refusal := rule.Secret(h)
	if secret == "" {
		return core.APIKey{}, refusal, nil
	}
	bounded := timing.Bound(ctx, timeout)
	defer bounded.Release()
	key, err := store.VerifyAPIKey(bounded, secret)
	if errors.Is(err, core.ErrUnknownAPIKey) {
		return core.APIKey{}, problem.New(problem.APIKeyInvalid, "It is wrong, revoked or expired."), nil
	} else if err != nil {
		return core.APIKey{}, problem.FromStore(err), err
	}
	if scope := MissingScope(key.Scopes, rule.Scopes); scope != "" {
		return key, problem.New(problem.APIKeyScope, "It needs the scope "+scope+"."), nil
	}
	return key, nil, nil
}

// Secret returns the key that a request sends as a bearer token or in X-Api-Key.
// Two different ones are refused, or the service might serve another than was charged.
func (rule APIKeyRule) Secret(h http.Header) (secret string, refusal *problem.Problem) {
	several := false
	note := func(value string) {
		if value = strings.TrimSpace(value); value != "" {
			secret, several = value, several || secret != "" && secret != value
		}
	}
	for _, line := range h["X-Api-Key"] {
		note(line)
	}
	for _, line := range h["Authorization"] {
		if scheme, token, _ := strings.Cut(line, " "); strings.EqualFold(scheme, "Bearer") {
			note(token)
		}
	}
	switch {
	case several:
		return "", problem.New(problem.APIKeyInvalid, "The request has more than one.")
	case secret == "" && !rule.Optional:
		return "", problem.New(problem.APIKeyMissing, "Send it as a bearer token, or in X-Api-Key.")
	}
	return secret, nil
}

// MissingScope returns the first of needed that is not among held, or "".
func MissingScope(held, needed []string) string {
	for _, scope := range needed {
		if !slices.Contains(held, scope) {
			return scope
		}
	}
	return ""
}

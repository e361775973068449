package middleware

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// APIKeyOptions configure [APIKeyWith].
type APIKeyOptions struct {
	Optional bool          // let a request without a key through; a wrong key is still refused
	Scopes   []string      // a key that lacks one of them gets a 403
	Timeout  time.Duration // for the store's answer; zero means 3 seconds

	Observer Observer
	Logger   *slog.Logger
}

// Validate returns a [*core.InvalidError] for the first wrong option.
func (o APIKeyOptions) Validate() error {
	return cmp.Or(core.ValidateScopes(o.Scopes), settings.CheckDuration("timeout", o.Timeout, core.MaxDuration))
}

// APIKey requires a customer's API key with these scopes, sent as a bearer token
// or in X-Api-Key. It gives the middleware inside it the key's tenant and caller,
// so mount it outermost, in place of [Identify]. It fails closed: a key that the
// store has not vouched for within the last second gets a 503.
func APIKey(store core.APIKeyVerifier, scopes ...string) func(http.Handler) http.Handler {
	return APIKeyWith(store, APIKeyOptions{Scopes: scopes})
}

// APIKeyWith is [APIKey] with options. It panics on a wrong one.
func APIKeyWith(store core.APIKeyVerifier, opts APIKeyOptions) func(http.Handler) http.Handler {
	mustConstruct("APIKey", store, opts.Validate())
	rep := newReporter(opts.Observer, opts.Logger)
	rule := gate.APIKeyRule{Optional: opts.Optional, Scopes: slices.Clone(opts.Scopes)}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			ctx := r.Context()
			key, refusal, err := rule.Check(ctx, store, r.Header, cmp.Or(opts.Timeout, gate.APIKeyTimeout))
			if refusal == nil && key.ID == "" {
				next.ServeHTTP(w, r)
				return
			}
			event := Event{Middleware: KindAPIKey, Outcome: APIKeyPassed, Tenant: key.Tenant, Caller: key.Caller, Err: err}
			if err != nil {
				event.Outcome = APIKeyError
			} else if refusal != nil {
				event.Outcome = APIKeyRefused
			}
			if rep.report(ctx, event); refusal != nil {
				refusal.Challenge(w.Header())
				refusal.Write(w)
				return
			}
			next.ServeHTTP(w, r.WithContext(context.WithValue(WithIdentity(ctx, key.Tenant, key.Caller), verifiedKey{}, &key)))
		})
	}
}

type verifiedKey struct{}

// VerifiedAPIKey returns the key that [APIKey] has verified, if there is one.
func VerifiedAPIKey(ctx context.Context) (core.APIKey, bool) {
	if key, ok := valueOf(ctx, verifiedKey{}).(*core.APIKey); ok {
		return *key, true
	}
	return core.APIKey{}, false
}

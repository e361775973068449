package middleware

import (
	"cmp"
	"log/slog"
	"net/http"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/settings"
)

// A TokenSource returns the claims of the request's token, which authentication
// has verified, or false if there is none.
type TokenSource func(*http.Request) (core.TokenClaims, bool)

// RevocationOptions configure [RevocationWith].
type RevocationOptions struct {
	Token   TokenSource   // required
	Timeout time.Duration // for the store's answer; zero means 3 seconds

	Observer Observer
	Logger   *slog.Logger
}

// Validate returns a [*core.InvalidError] for the first wrong option.
func (o RevocationOptions) Validate() error {
	if o.Token == nil {
		return invalid("token", "is required")
	}
	return settings.CheckDuration("timeout", o.Timeout, core.MaxDuration)
}

// Revocation refuses revoked tokens with a 401. It fails closed: while the store
// cannot be asked, no token passes. A request without a token is left to
// authentication, so mount it inside that, and outside replays and the cache.
func Revocation(store core.Revocations, token TokenSource) func(http.Handler) http.Handler {
	return RevocationWith(store, RevocationOptions{Token: token})
}

// RevocationWith is [Revocation] with options. It panics on a wrong one.
func RevocationWith(store core.Revocations, opts RevocationOptions) func(http.Handler) http.Handler {
	mustConstruct("Revocation", store, opts.Validate())
	rep := newReporter(opts.Observer, opts.Logger)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			token, ok := opts.Token(r)
			if !ok {
				next.ServeHTTP(w, r)
				return
			}
			refusal, err := gate.CheckToken(r.Context(), store, token, cmp.Or(opts.Timeout, gate.RevocationTimeout))
			event := Event{Middleware: KindRevocation, Outcome: RevocationPassed, Err: err}
			event.Tenant, event.Caller = Identity(r.Context())
			if err != nil {
				event.Outcome = RevocationError
			} else if refusal != nil {
				event.Outcome = RevocationRevoked
			}
			if rep.report(r.Context(), event); refusal == nil {
				next.ServeHTTP(w, r)
				return
			}
			refusal.Challenge(w.Header())
			refusal.Write(w)
		})
	}
}

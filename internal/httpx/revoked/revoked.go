// Package revoked decides what becomes of a request whose token may have been
// revoked, for the middleware, the proxy and the gateway checks.
package revoked

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// DefaultTimeout is how long a check may take.
const DefaultTimeout = 3 * time.Second

// Check returns nil only if the store says in time that the token is good. The
// error, which comes with a refusal, is for the log.
func Check(ctx context.Context, store core.Revocations, token core.TokenClaims, timeout time.Duration) (*problem.Problem, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	switch revoked, err := store.Revoked(ctx, token); {
	case err != nil:
		return problem.FromStore(err), err
	case revoked:
		return problem.New(problem.TokenRevoked, "Sign in again."), nil
	}
	return nil, nil
}

package gate

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// RevocationTimeout is how long a check of a token may take.
const RevocationTimeout = 3 * time.Second

// CheckToken returns nil only if the store says in time that the token is good. The
// error, which comes with a refusal, is for the log.
func CheckToken(ctx context.Context, store core.Revocations, token core.TokenClaims, timeout time.Duration) (*problem.Problem, error) {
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

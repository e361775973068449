// Package keyed holds the rules for an HTTP request with an idempotency key: what it
// is told, what becomes of its answer, and how that is replayed. The middleware
// applies them itself, and REST applies them for middleware in other languages.
package keyed

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/format"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
)

// BadKey returns the problem of a request that has no usable key in a place.
func BadKey(place string, err error) *problem.Problem {
	if errors.Is(err, format.ErrKeyMissing) {
		return problem.New(problem.KeyMissing, "Send a key in "+place+", and the same one with each retry.")
	}
	return problem.New(problem.KeyInvalid, fmt.Sprintf("In %s, %v.", place, err))
}

// Begin sends req, and then again with the first release's digest of the credentials
// if the record has others. It leaves req as it was last sent. A claim that must not
// stand is passed to withdraw.
func Begin(ctx context.Context, store core.Replays, key string, req *core.Request, digestV1 func() string, withdraw func(core.Token)) (core.Claim, error) {
	claim, err := store.Begin(ctx, key, *req)
	if err != nil || claim.State != core.OtherCredentials {
		return claim, err
	}
	req.Credential = digestV1()
	claim, err = store.Begin(ctx, key, *req)
	if err == nil && claim.State == core.Acquired && (claim.Attempt == 1 || req.Resolver != "") {
		// The key was freed in between, and a new record must not have this digest.
		withdraw(claim.Token)
		return core.Claim{State: core.Pending}, nil
	}
	return claim, err
}

// Refusal returns the problem of a request that gets neither its key nor a replay.
func Refusal(state core.ClaimState) *problem.Problem {
	switch state {
	case core.Pending:
		return problem.New(problem.InProgress,
			"A request with this key is still running. Retry with the same key to get its answer.").After(time.Second)
	case core.Conflict:
		return problem.New(problem.KeyReused, "The method, path, query or body differs from the first request with this key.")
	case core.OtherCredentials:
		return problem.New(problem.OtherCredentials,
			"This key was first used with other credentials. If that was you, the request may have run: do not send it under a new key.")
	}
	return problem.New(problem.OutcomeUnknown,
		"An attempt with this key ended without an answer and may have taken effect. Do not send the request under a new key.")
}

// Retention returns how long to keep the record of a request that has
// these RateLimit lines. One that has spent a limit stays until the limit
// recovers, in case the limit cannot find it: it may use another store, or stand
// outside the authentication.
func Retention(usual time.Duration, rateLimit []string) time.Duration {
	retention := usual
	for item := range strings.SplitSeq(strings.Join(rateLimit, ","), ",") {
		if !strings.Contains(item, ";r=0;") {
			continue
		}
		_, rest, _ := strings.Cut(item, ";t=")
		digits, _, _ := strings.Cut(rest, ";")
		seconds, _ := strconv.ParseUint(digits, 10, 31)
		if wait := time.Duration(seconds) * time.Second; wait > usual/2 {
			retention = max(retention, gate.RetentionPast(wait))
		}
	}
	return retention
}

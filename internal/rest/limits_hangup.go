package rest

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
)

const takeBackTime = 3 * time.Second

// checkFor runs a check so that a caller who has hung up spends nothing. A waiter's
// turn may come before its hang-up is noticed, and takeBack then undoes it.
func (s *session) checkFor(caller context.Context, waitMs int64, check func(context.Context) (core.Decision, error),
	takeBack func(context.Context, core.Decision) error,
) (core.Decision, error) {
	if gate.Abandoned(caller) {
		return core.Decision{}, caller.Err()
	}
	d, err := await(caller, s, waitMs, check)
	if err != nil || waitMs == 0 || !d.Allowed() || !gate.Abandoned(caller) {
		return d, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(caller), takeBackTime)
	defer cancel()
	if err := takeBack(ctx, d); err != nil {
		return core.Decision{}, err
	}
	return core.Decision{}, caller.Err()
}

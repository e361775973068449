package rest

import (
	"context"
	"errors"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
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

// giveBack undoes an allowed check of policies, and frees its permits.
func (s *session) giveBack(ctx context.Context, subject core.Subject, charge core.Charge, whole core.Decision) (err error) {
	for check, d := range limit.Admitted(subject, charge, whole) {
		if delta, due := limit.TakeBack(&check.Charge, &d); due {
			err = errors.Join(err, s.store.Adjust(ctx, check.Subject, delta))
		}
		if d.Permit != 0 {
			err = errors.Join(err, s.store.ReleasePermit(ctx, check.Subject, d.Permit))
		}
	}
	return err
}

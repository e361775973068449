package backend

import (
	"context"
	"errors"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/base/doubt"
	"github.com/penstock-gateway/penstock/internal/base/timing"
)

// ErrInterrupted is a cause for cancelling the context of [Run] that only ends
// its wait. An operation that has already run still returns its outcome, so a
// claim is never made without its owner learning of it.
var ErrInterrupted = errors.New("wait interrupted")

// Run takes op to its end: it waits whenever op parks, and returns once the
// outcome is durable and no client serves a copy that contradicts it.
func Run(ctx context.Context, ns Namespace, db int, keys [][]byte, op Op) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	for {
		receipt, opErr := ns.Update(ctx, db, keys, op)
		if receipt.Parked != nil {
			if err := receipt.Parked.Wait(ctx); err != nil {
				return err
			}
			continue
		}
		if receipt.Position != 0 {
			err := ns.Sync(ctx, receipt.Position)
			if err != nil && errors.Is(context.Cause(ctx), ErrInterrupted) {
				err = ns.Sync(context.WithoutCancel(ctx), receipt.Position)
			}
			if err != nil {
				return doubt.Mark(err)
			}
		}
		if receipt.Recalls != nil {
			receipt.Recalls.Wait()
		}
		return opErr
	}
}

// WaitBudget spreads one allowance for waiting over the runs of an operation.
// The zero value starts counting at its first use.
type WaitBudget struct {
	// Mark is the operation's own, to remember what it saw when it parked.
	Mark core.Token

	deadline int64
}

// Waited reports whether an earlier run of the operation has parked.
func (p *WaitBudget) Waited() bool { return p != nil && p.deadline != 0 }

// Park parks the operation on key until wake at the latest, and reports true,
// unless wait has passed since the first call. A nil WaitBudget never parks.
func (p *WaitBudget) Park(tx Tx, key []byte, wait time.Duration, wake int64) bool {
	if p == nil || wait <= 0 {
		return false
	}
	if t, ok := tx.(Tentative); ok {
		before := *p
		t.OnDiscard(func() { *p = before })
	}
	until, ok := p.Until(tx.Now(), wait, wake)
	if ok {
		tx.Park(key, until)
	}
	return ok
}

// Until is Park outside a transaction: it returns until when to wait, if at all.
func (p *WaitBudget) Until(now int64, wait time.Duration, wake int64) (int64, bool) {
	if p == nil || wait <= 0 {
		return 0, false
	}
	if p.deadline == 0 {
		p.deadline = now + timing.Millis(wait)
	}
	return min(wake, p.deadline), now < p.deadline
}

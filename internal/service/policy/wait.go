package policy

import (
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// This file makes the check of a policy a [waitingCheck].

// Turn returns the turn of a prepared check, which waits for [core.Charge.Wait].
func (op *Op) Turn(space backend.Namespace, db int) *Turn {
	return op.service.newTurn(op, op.Charge.Wait, op.Namespace, space, db)
}

func (op *Op) refresh() error {
	if op.view == op.service.catalog.View() {
		return nil
	}
	// A failure would leave the op half prepared, and unable to take its ticket back.
	if err := op.service.Prepare(&Op{Request: op.Request}); err != nil {
		return err
	}
	return op.service.Prepare(op)
}

func (op *Op) try(tx backend.Tx, w *limit.Waiter) ([]byte, error) {
	if err := op.begin(tx); err != nil {
		return nil, err
	}
	if err := op.pose(tx); err != nil {
		return nil, err
	}
	on, err := w.Queue(op.questions, tx.Token)
	if err != nil {
		return nil, err
	}
	for i := range op.policies() {
		for j, m := range op.part(i).limits {
			if m == on {
				return op.part(i).meters[j].key, op.commit(tx)
			}
		}
	}
	return nil, op.decide(tx)
}

func (op *Op) leave(tx backend.Tx, w *limit.Waiter) error {
	for i := range op.policies() {
		p := op.part(i)
		if err := p.load(tx, limit.Time{Now: tx.Now(), Wall: tx.Wall()}); err != nil {
			return err
		}
		for _, m := range p.limits {
			m.Leave(w.Ticket)
		}
	}
	return op.commit(tx)
}

// validateTimes checks the wait and the pause of a request.
func (r *Request) validateTimes() error {
	switch c := &r.Charge; {
	case c.Wait != 0 && r.Action != Check:
		return invalid("wait", "applies only to a check")
	case c.Pause == 0:
		return validateWait(c.Wait)
	case r.Action != Adjust || c.MeterOnly || c.Doubted || c.Unverified || c.Admitted != 0:
		return invalid("pause", "applies only to a correction of all the limits")
	case c.Pause < 0 || c.Pause > core.MaxPause:
		return invalid("pause", "must be between zero and a day")
	}
	return nil
}

func validateWait(wait time.Duration) error {
	if wait < 0 || wait > core.MaxDuration {
		return invalid("wait", "must be between zero and 100 years")
	}
	return nil
}

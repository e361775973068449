package policy

import (
	"slices"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/rules/limit"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

// check decides the op's policy together with those of [core.Charge.Also].
func (op *Op) check(tx backend.Tx) error {
	if err := op.pose(tx); err != nil {
		return err
	}
	return op.decide(tx)
}

// pose sets up the question of each policy.
func (op *Op) pose(tx backend.Tx) (err error) {
	op.questions = op.questions[:0]
	for i := range op.policies() {
		p := op.part(i)
		q := p.ask(op.decisionOf(i))
		if q.Repeat, q.Permit, err = p.findEarlier(tx); err != nil {
			return err
		}
		op.questions = append(op.questions, q)
	}
	return nil
}

// decide answers the questions, and stores what follows.
func (op *Op) decide(tx backend.Tx) (err error) {
	if err := limit.Decide(op.questions, tx.Token); err != nil {
		return err
	}
	if len(op.also) > 0 {
		limit.Combine(&op.Decision, op.parts)
	}
	charged := false
	for i, q := range op.questions {
		p := op.part(i)
		billed := false
		if op.Decision.Allowed() && !q.Repeat {
			if billed, err = p.draftBill(tx); err != nil {
				return err
			}
		}
		q.Decision.Tailored, q.Decision.Metered, charged = p.tailored, p.metered(), charged || q.Charged || billed
		p.mark, p.permit = (q.Charged || billed) && p.idKey != nil && !q.Repeat, q.Decision.Permit
		if q.Charged && q.Repeat && slices.ContainsFunc(p.meters, func(m meter) bool { return m.durable() }) {
			backend.Confirm(tx, p.idKey)
		}
	}
	if charged {
		return op.commit(tx)
	}
	// A refusal charges nothing, but may begin a penalty or find a counter that a changed rule
	// has recast. Unless that is stored, each refusal would recast it anew, and it would never
	// recover. The refusal stands even if there is no room to store it.
	_ = op.commit(tx)
	return nil
}

// ask returns the question of the op's own policy, which d is to answer.
func (op *Op) ask(d *core.Decision) *limit.Question {
	q := &op.question
	*q = limit.Question{
		Meters: op.limits, Charge: &op.Charge, Time: op.time, Decision: d,
		DryRun: op.dryRun(),
	}
	if op.tenant != nil {
		q.Blocked, q.Exempt = op.tenant.Blocked, op.tenant.Exempt
	}
	return q
}

func (op *Op) dryRun() bool {
	return op.policy != nil && op.policy.DryRun || op.view.DryRun(op.time.Wall)
}

// Describe returns what the catalog alone says of a prepared op: the decision
// for a subject that has used nothing before. It does not call the back end.
func (op *Op) Describe(now time.Time) *core.Decision {
	op.time = limit.Time{Now: now.UnixMilli(), Wall: now.UnixMilli()}
	op.applyTerms()
	for _, m := range op.limits {
		m.Counter, m.Expires = limit.Counter{}, 0
		m.Begin(op.time)
	}
	d := new(core.Decision)
	q := op.ask(d)
	q.Charge = new(core.Charge)
	_ = limit.Decide([]*limit.Question{q}, func() core.Token { return 0 }) // a cost of 1 is never too much
	d.Tailored, d.Metered = op.tailored, op.metered()
	return d
}

// findEarlier reports whether a charge with the op's ID was admitted, and its permit.
func (op *Op) findEarlier(tx backend.Tx) (found bool, permit core.Token, err error) {
	if op.idKey == nil {
		return false, 0, nil
	}
	v, err := op.get(tx, op.idKey, &op.idSlot)
	if err != nil || v.Kind == backend.None {
		return false, 0, err
	}
	permit, err = readMarker(v.Data)
	return true, permit, err
}

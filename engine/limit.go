package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/service/policy"
	"github.com/penstock-gateway/penstock/internal/store/backend"
)

var _ core.Limiter = (*Engine)(nil)

// Check implements [core.Limiter].
func (e *Engine) Check(ctx context.Context, subject core.Subject, charge core.Charge) (core.Decision, error) {
	op := newPolicyOp(policy.Check, subject)
	defer freePolicyOp(op)
	op.Charge = charge
	if err := e.runPolicyOp(ctx, op); err != nil {
		return core.Decision{}, err
	}
	op.Record()
	d := op.Decision
	detach(&d)
	return d, nil
}

// detach moves a decision out of the buffers of an op that is used again.
func detach(d *core.Decision) {
	d.Limits, d.Parts = append([]core.Status(nil), d.Limits...), slices.Clone(d.Parts)
	for i := range d.Parts {
		detach(&d.Parts[i])
	}
}

// Describe returns the decision for a subject that has used nothing before, which
// shows its limits and whether it is blocked or exempt. It charges nothing and
// reads no counter, so it works in an outage too.
func (e *Engine) Describe(subject core.Subject) (core.Decision, error) {
	op := newPolicyOp(policy.Check, subject)
	defer freePolicyOp(op)
	if err := e.node.Policies.Prepare(op); err != nil {
		return core.Decision{}, err
	}
	return *op.Describe(time.Now()), nil
}

// Adjust implements [core.Limiter].
func (e *Engine) Adjust(ctx context.Context, subject core.Subject, delta core.Charge) error {
	op := newPolicyOp(policy.Adjust, subject)
	defer freePolicyOp(op)
	op.Charge = delta
	return e.runPolicyOp(ctx, op)
}

// RenewPermit implements [core.Limiter].
func (e *Engine) RenewPermit(ctx context.Context, subject core.Subject, permit core.Token) error {
	return e.movePermit(ctx, policy.Renew, subject, permit)
}

// ReleasePermit implements [core.Limiter].
func (e *Engine) ReleasePermit(ctx context.Context, subject core.Subject, permit core.Token) error {
	return e.movePermit(ctx, policy.Release, subject, permit)
}

func (e *Engine) movePermit(ctx context.Context, action policy.Action, subject core.Subject, permit core.Token) error {
	op := newPolicyOp(action, subject)
	defer freePolicyOp(op)
	op.Permit = permit
	return e.runPolicyOp(ctx, op)
}

var policyOps = sync.Pool{New: func() any { return new(policy.Op) }}

func newPolicyOp(action policy.Action, subject core.Subject) *policy.Op {
	op := policyOps.Get().(*policy.Op)
	op.Action, op.Subject = action, subject
	return op
}

func freePolicyOp(op *policy.Op) {
	op.Request = policy.Request{}
	policyOps.Put(op)
}

func (e *Engine) runPolicyOp(ctx context.Context, op *policy.Op) error {
	op.Namespace = e.namespace
	if err := e.node.Policies.Prepare(op); err != nil {
		return err
	}
	if op.Charge.Wait > 0 {
		return op.Turn(e.space, 0).Await(ctx)
	}
	return backend.Run(ctx, e.space, 0, op.Keys(), op)
}

// CheckKey charges one limit on a key of the caller's choosing, the same key
// that the LIMIT command takes. A cost of zero means 1.
//
// Of the limit, only Algorithm, Limit, Period, Burst and Durable apply. While
// the key lives, another algorithm is [core.ErrInvalid] and a fixed window
// keeps its length. The decision has no Limits.
func (e *Engine) CheckKey(ctx context.Context, key string, limit core.Limit, cost int64) (core.Decision, error) {
	op := keyChecks.Get().(*keyCheck)
	defer keyChecks.Put(op)
	op.keys[0], op.limit, op.cost = append(op.keys[0][:0], key[:min(len(key), core.MaxKeySize+1)]...), limit, cost
	if err := backend.Run(ctx, e.space, 0, op.keys[:], op); err != nil {
		return core.Decision{}, err
	}
	return op.decision, nil
}

// AwaitKey is [Engine.CheckKey] that may wait for room, as with [core.Charge.Wait].
func (e *Engine) AwaitKey(ctx context.Context, key string, limit core.Limit, cost int64, wait time.Duration) (core.Decision, error) {
	if wait == 0 {
		return e.CheckKey(ctx, key, limit, cost)
	}
	k := &policy.KeyWait{Namespace: e.namespace, Key: []byte(key[:min(len(key), core.MaxKeySize+1)]), Limit: limit, Cost: cost, Wait: wait}
	turn, err := e.node.Policies.KeyTurn(k, e.space, 0)
	if err == nil {
		err = turn.Await(ctx)
	}
	if err != nil {
		return core.Decision{}, err
	}
	return k.Decision, nil
}

var keyChecks = sync.Pool{New: func() any { return new(keyCheck) }}

type keyCheck struct {
	keys     [1][]byte
	limit    core.Limit
	cost     int64
	decision core.Decision
}

func (op *keyCheck) Run(tx backend.Tx) (err error) {
	op.decision, err = policy.CheckKey(tx, op.keys[0], op.limit, op.cost)
	return err
}

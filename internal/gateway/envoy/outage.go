package envoy

import (
	"context"
	"time"

	"github.com/penstock-gateway/penstock/engine/core"
	"github.com/penstock-gateway/penstock/internal/httpx/gate"
	"github.com/penstock-gateway/penstock/internal/httpx/problem"
	"github.com/penstock-gateway/penstock/internal/service/policy"
)

// decide runs a batch on the store or, while that is unavailable, on what this
// process remembers of it. An error would pass an Envoy that fails open.
func (s *Server) decide(ctx context.Context, b *batch, namespace string) (outage, err error) {
	if gate.Abandoned(ctx) {
		return nil, ctx.Err()
	}
	timed := ctx
	if deadline, ok := ctx.Deadline(); ok { // Envoy must still be waiting once the store is given up on
		var cancel context.CancelFunc
		timed, cancel = context.WithTimeout(ctx, time.Until(deadline)*3/4)
		defer cancel()
	}
	switch err := b.run(timed, s.node, namespace); {
	case err == nil:
		b.note(s.memoryOf(namespace))
		return nil, nil
	case problem.IsOutage(err) && ctx.Err() == nil:
		memory := s.memoryOf(namespace)
		localErr := b.runLocally(memory, s.node.Policies)
		if localErr == nil {
			b.owe(memory, adjuster{s.node, namespace}, err)
		}
		return err, localErr
	default:
		return nil, err
	}
}

func (s *Server) memoryOf(namespace string) *gate.Memory {
	memory, ok := s.memories.Load(namespace)
	if !ok {
		memory, _ = s.memories.LoadOrStore(namespace, gate.NewMemory())
	}
	return memory.(*gate.Memory)
}

// note remembers the figures of a batch that has run.
func (b *batch) note(memory *gate.Memory) {
	for i := range b.steps {
		if s := &b.steps[i]; s.counts() {
			memory.Note(&s.op.Subject, &s.decision)
		}
	}
}

// runLocally is [batch.Run] without the store.
func (b *batch) runLocally(memory *gate.Memory, policies *policy.Service) error {
	now := time.Now()
	b.local = true
	for i := range b.steps {
		s := &b.steps[i]
		if !s.begin(b.catalog.DryRun(now.UnixMilli())) {
			continue
		}
		// The catalog is at hand, so plans and blocks hold for tenants not yet seen.
		terms := policy.Op{Request: s.op.Request}
		if err := policies.Prepare(&terms); err != nil {
			return err
		}
		memory.Learn(&s.op.Subject, terms.Describe(now))
		s.takeLocal(memory.Peek(&s.op.Subject, s.charge))
	}
	b.refused = b.refuses()
	for i := range b.steps {
		switch s := &b.steps[i]; {
		case (s.kind == check || s.kind == checkSpent) && !b.refused && s.decision.Allowed():
			s.takeLocal(memory.Check(&s.op.Subject, s.charge))
		case s.kind == adjust, s.kind == checkSpent:
			memory.Adjust(&s.op.Subject, s.charge)
		}
	}
	b.refused = b.refuses() // another request may have taken what was left
	return nil
}

// takeLocal keeps a local decision. Its only error is a cost that could never fit.
func (s *step) takeLocal(decision core.Decision, err error) {
	if s.decision = decision; err != nil {
		s.decision = core.Decision{Outcome: core.Refused}
	}
}
